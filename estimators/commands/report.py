"""`report`: writes one self-contained page about a run."""

from pathlib import Path

from estimators.console import UserError, require
from estimators.run.data import load_for_scoring
from estimators.run.directory import Run
from estimators.run.files import write_atomically, writing_in
from flags import Options


def main(paths: list[str], options: Options) -> int:
    print(report(options))
    return 0


def report(options: Options) -> Path:
    require("report", "jinja2", "matplotlib")
    run = Run.named_by(options)
    dataset = load_for_scoring(run, options.get("data_dir"))
    from estimators.inference.scoring import score
    from estimators.web.report import render

    target = run.folder / "report.html"
    if not (scores := score(run, dataset)).split:
        raise UserError("There is nothing to report on without a score.")
    page = render(run, dataset, scores, options.get("data_dir"))
    with writing_in(run.folder, "The report goes there, so copy the run to a folder of yours."):
        write_atomically(target, page)
    return target
