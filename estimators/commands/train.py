"""`train`: trains or resumes, then scores."""

import json
import time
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
    from estimators.inference.scoring import score
    from estimators.planning.planner import make_plan
    from estimators.training.decision import settle_decision
    from estimators.training.trainer import fit

    plan = make_plan(options, job, began)
    fit(plan, job)
    return {} if job.rank else score(settle_decision(plan), plan.dataset).summary


def main(paths: list[str], options: Options) -> int:
    if summary := train(options):
        print(json.dumps(summary) if options.get("json") else headline(summary), flush=True)
        report = command_line("report", model_dir=summary["model_dir"])
        say(f"To see the curves and the mistakes:\n  {report}")
    return 0
