"""Everything that defines a run. It is resolved once, and saved as run.json."""

import dataclasses
import json
import math
from dataclasses import dataclass
from typing import Any

from estimators.console import UserError
from input_fns.data import Frame
from model_fns.recipe import Recipe

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Settings:
    model: str
    dataset: str
    data_dir: str | None
    fingerprint: str
    classes: tuple[str, ...]
    frame: Frame
    train_examples: int
    recipe_name: str
    recipe: Recipe
    seed: int
    precision: str
    patience: int | None
    checkpoint_steps: int | None
    warm_start_from: str | None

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

    def validates_at(self, step: int) -> bool:
        return step % self.validation_steps == 0 or step == self.recipe.steps

    def with_recipe(self, **changes: Any) -> "Settings":
        return dataclasses.replace(self, recipe=dataclasses.replace(self.recipe, **changes))

    def model_params(self, **extra: Any) -> dict[str, Any]:
        """The `params` of this run's `model_fn`."""
        return {"classes": len(self.classes), "recipe": self.recipe} | extra

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | dataclasses.asdict(self), indent=2)

    @classmethod
    def from_json(cls, content: bytes, origin: object) -> "Settings":
        try:
            fields = json.loads(content)
            version = fields.pop("format_version")
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{origin} has format version {version}, from a newer release. This one reads "
                    f"up to version {FORMAT_VERSION}: upgrade it."
                )
            nested = {"frame": Frame(**fields["frame"]), "recipe": Recipe(**fields["recipe"])}
            return cls(**fields | nested | {"classes": tuple(fields["classes"])})
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(
                f"{origin} is damaged, or is not a run's ({error!r}). "
                "Restore it, or choose another --model_dir."
            ) from error
