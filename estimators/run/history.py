"""The curves of a run, and the decisions that rest on them."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import msgspec

from estimators.run.files import read_json, validated, write_atomically


@dataclass(frozen=True)
class Point:
    step: int
    loss: float
    accuracy: Annotated[float, msgspec.Meta(ge=0, le=1)]
    examples: Annotated[int, msgspec.Meta(gt=0)]


@dataclass(frozen=True)
class Validated(Point):
    # Dividing the logits by it calibrates the probabilities.
    temperature: Annotated[float, msgspec.Meta(gt=0)] = 1.0
    # These two are there if the run aims at another figure than accuracy.
    aimed_at: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    effective_examples: Annotated[float, msgspec.Meta(gt=0)] | None = None

    @property
    def evidence(self) -> float:
        return self.effective_examples or self.examples

    @property
    def merit(self) -> float:
        return self.accuracy if self.aimed_at is None else self.aimed_at


@dataclass(frozen=True)
class _Curves:
    training: list[Point]
    validation: list[Validated]


@dataclass
class History:
    path: Path
    training: list[Point] = field(default_factory=list)  # means since the point before
    validation: list[Validated] = field(default_factory=list)

    @classmethod
    def load(cls, path: Path) -> "History":
        if not path.exists():
            return cls(path)
        cure = "Restore it, or delete it to go on without the curves and the calibration so far."
        curves = validated(read_json(path, cure), _Curves, path, cure)
        return cls(path, curves.training, curves.validation)

    def save(self) -> None:
        curves = {"training": self.training, "validation": self.validation}
        write_atomically(self.path, json.dumps(curves, default=dataclasses.asdict))

    def rewind(self, step: int) -> None:
        """Forgets the steps that will be taken again."""
        self.training = [point for point in self.training if point.step <= step]
        self.validation = [point for point in self.validation if point.step <= step]

    def at(self, step: int) -> Point | None:
        return next((point for point in self.validation if point.step == step), None)

    def temperature_at(self, step: int) -> float:
        """That of the last validation up to `step`."""
        return next((p.temperature for p in reversed(self.validation) if p.step <= step), 1.0)

    def best(self) -> Validated | None:
        return max(self.validation, key=lambda p: (p.merit, -p.loss), default=None)

    def out_of_patience(self, patience: int | None) -> bool:
        best = self.best()
        if not patience or not best:
            return False
        return sum(point.step > best.step for point in self.validation) >= patience

    def best_is_clearly_better(self) -> bool:
        """Whether the best validation beats the last by more than two standard errors.

        A smaller lead is usually luck, and then the weights that trained longer are better.
        """
        if not (best := self.best()):
            return False
        last = self.validation[-1].merit
        return best.merit - last > 2 * math.sqrt(last * (1 - last) / best.evidence)
