"""Everything that defines a run. It is resolved once, and saved as run.json."""

import dataclasses
import json
import math
import textwrap
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from estimators.console import UserError
from estimators.machine import Hardware, Precision
from input_fns.layouts.listing import Hints, clean
from input_fns.pixels.frame import Frame
from model_fns.multi_label import MultiLabel
from model_fns.objective import Objective
from model_fns.recipe import Count, Recipe

# A new field with a default needs no new version. Anything else does, and a step in migration.py.
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Settings:
    model: str
    dataset: str
    data_dir: str | None
    fingerprint: str  # of the images, labels and splits that the run began with
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=2)]
    frame: Frame
    train_examples: Count
    recipe_name: str
    recipe: Recipe
    seed: Annotated[int, msgspec.Meta(ge=0)]
    precision: Precision
    patience: Count | None = None
    checkpoint_steps: Count | None = None
    warm_start_from: str | None = None
    group_by: str | None = None
    label_column: str | None = None
    multi_label: bool | None = None  # as the user asked; the objective says what it is
    folds: Count | None = None
    min_recall: str | None = None  # CLASS:SHARE
    objective: Objective | MultiLabel = Objective()
    hardware: Hardware | None = None  # that took the latest steps, if that is known
    notes: tuple[str, ...] = ()  # warnings that belong with every score on the run's own data
    # What the user asked for, as against what was chosen. Only planning reads it.
    flags: dict[str, bool | int | float | str] = field(default_factory=dict)

    @property
    def epochs(self) -> float:
        return self.recipe.steps * self.recipe.batch_size / self.train_examples

    @property
    def validation_steps(self) -> int:
        """Validation goes by steps, never by the clock, so that an interruption changes nothing."""
        if self.checkpoint_steps:
            return self.checkpoint_steps
        steps = self.recipe.steps
        if self.patience:
            epoch = self.train_examples // self.recipe.batch_size
            return min(max(epoch, 25), math.ceil(steps / 10))
        return math.ceil(steps / min(max(steps // 250, 2), 20)) if steps >= 20 else steps

    @property
    def hints(self) -> Hints:
        """For reading data as this run's was read."""
        return Hints(
            self.group_by or "",
            self.label_column or "",
            self.multi_label,
            self.classes,
            self.objective.multi_label,
        )

    def validates_at(self, step: int) -> bool:
        return step % self.validation_steps == 0 or step == self.recipe.steps

    def wanted_recall(self) -> tuple[int, float] | None:
        """The class, by its number, and the share of it that must be found."""
        if not self.min_recall:
            return None
        name, _, share = self.min_recall.rpartition(":")
        if clean(name) not in self.classes:
            known = textwrap.shorten(", ".join(self.classes), 200, placeholder=" ...")
            raise UserError(f"--min_recall names the class '{name}', but the classes are {known}.")
        return self.classes.index(clean(name)), float(share)

    def with_recipe(self, **changes: Any) -> "Settings":
        return dataclasses.replace(self, recipe=dataclasses.replace(self.recipe, **changes))

    def model_params(self, **extra: Any) -> dict[str, Any]:
        """The `params` of this run's `model_fn`."""
        params = {"classes": len(self.classes), "recipe": self.recipe, "objective": self.objective}
        return params | extra

    def to_json(self) -> str:
        fields = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        return json.dumps(fields, indent=2, default=msgspec.to_builtins)
