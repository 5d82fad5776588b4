"""`report`: writes one self-contained page about a run."""

from estimators import datasets, machine
from estimators.console import require
from estimators.run.directory import Run
from estimators.run.files import write_atomically
from flags import Options


def main(paths: list[str], options: Options) -> int:
    require("report", "jinja2", "matplotlib")
    run = Run.named_by(options)
    dataset, split = datasets.load_for_scoring(run, options.get("data_dir"))
    machine.load_tensorflow()
    from estimators.inference.scoring import score
    from estimators.web.report import render

    target = run.folder / "report.html"
    write_atomically(target, render(run, dataset, split, score(run, dataset, split)))
    print(target)
    return 0
