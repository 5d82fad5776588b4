"""`train`: trains or resumes, then scores."""

import json
from typing import Any

from estimators.console import command_line, say
from estimators.training.plan import make_plan
from estimators.training.tf_config import read_job
from flags import Options


def train(options: Options) -> dict[str, Any]:
    """Returns the score, which is empty on workers other than the chief."""
    job = read_job()
    plan = make_plan(options)

    from estimators.inference.scoring import score
    from estimators.training.trainer import fit

    fit(plan, job)
    if job.rank:
        return {}
    settings = plan.run.settings
    _, _, test = plan.dataset.splits(settings.recipe.validation_share, settings.seed)
    return score(plan.run, plan.dataset, test).summary


def main(paths: list[str], options: Options) -> int:
    if summary := train(options):
        from estimators.inference.scoring import headline

        print(json.dumps(summary) if options.get("json") else headline(summary), flush=True)
        report = command_line("report", model_dir=summary["model_dir"])
        say(f"To see the curves and the mistakes:\n  {report}")
    return 0
