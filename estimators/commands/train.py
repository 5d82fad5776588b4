"""`train`: trains or resumes, then scores."""

import json
import time
from dataclasses import replace
from typing import Any

from estimators.console import command_line, say
from estimators.inference.summary import headline
from estimators.training.tf_config import read_job
from flags import Options
from input_fns import mnist


def train(options: Options) -> dict[str, Any]:
    """Returns the score, which is empty on workers other than the chief."""
    job, began = read_job(), time.monotonic()
    if options.get("dataset", "mnist") == "mnist" and "data_dir" not in options:
        mnist.read_ahead()
    from estimators.inference.scoring import Scorer, score_with
    from estimators.insight.audit import invitation_to_audit
    from estimators.planning.planner import make_plan
    from estimators.training.decision import settle_decision
    from estimators.training.familiar import remember_its_images
    from estimators.training.trainer import fit

    plan = replace(make_plan(options, job, began), began=began)
    fit(plan, job)
    if job.rank:
        return {}
    run = settle_decision(plan)
    with Scorer(run.settings, run.snapshot()) as scorer:
        scores = score_with(scorer, run, plan.dataset)
        remember_its_images(plan, scorer)
    if invitation := invitation_to_audit(plan, scores):
        say(invitation)
    return scores.summary


def main(paths: list[str], options: Options) -> int:
    if summary := train(options):
        print(json.dumps(summary) if options.get("json") else headline(summary), flush=True)
        report = command_line("report", model_dir=summary["model_dir"])
        say(f"To see the curves and the mistakes:\n  {report}")
    return 0
