"""What planning hands to training."""

from dataclasses import dataclass, field
from pathlib import Path

from estimators.run.directory import Run
from estimators.run.settings import Settings
from input_fns.data import Dataset, Split
from input_fns.splits.record import Record
from model_fns import Weights
from model_fns.head import Head


@dataclass(frozen=True, eq=False)
class Start:
    """A run's first weights, and what its steps read."""

    train: Split  # images or, under a frozen network, their embeddings
    validation: Split
    given: Weights = field(default_factory=dict)  # pretrained, or an earlier run's
    head: Head | None = None  # if a new one has been fitted
    held_out: Split | None = None  # the images of its `held_out_logits`
    weights: Weights = field(default_factory=dict)  # empty if they are random, or in a checkpoint


@dataclass(frozen=True, eq=False)
class Plan:
    run: Run
    record: Record
    dataset: Dataset  # the record's images, in their splits
    saved: Settings | None = None  # what the directory held when the plan was made
    name: str = ""  # if it is only a trial or a fold, on the way to another run
    began: float | None = None  # when the command did, by `time.monotonic`

    # What planning has done already.
    start: Start | None = None
    trained: Path | None = None  # a trial that is this very run, finished
    workspace: Path | None = None  # which can go once the run is saved
