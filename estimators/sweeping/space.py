"""The search space of a sweep: `learning_rate=1e-4..1e-2 batch_size=64,128`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import flags
from estimators.run.settings import Settings

SEARCHABLE = ("learning_rate", "batch_size", "weight_decay", "label_smoothing")


@dataclass(frozen=True)
class Range:
    """On a logarithmic scale, unless it starts at zero."""

    low: float
    high: float


Space = dict[str, Range | tuple[float, ...]]


def default_space(settings: Settings, fixed: Mapping[str, Any]) -> Space:
    """Around the recipe's own values, less whatever a flag has fixed."""
    rate, batch = settings.recipe.learning_rate, settings.recipe.batch_size
    sizes = {min(max(size, 1), settings.train_examples) for size in (batch // 2, batch, batch * 2)}
    space: Space = {
        "learning_rate": Range(rate / 8, rate * 4),
        "batch_size": tuple(sorted(sizes)),
        "weight_decay": Range(1e-3, 0.5),
        "label_smoothing": Range(0.0, 0.3),
    }
    if not (free := {name: values for name, values in space.items() if name not in fixed}):
        raise flags.UsageError("The flags fix everything that a sweep could search.")
    return free


def parse_space(text: str, fixed: Mapping[str, Any]) -> Space:
    space: Space = {}
    tidy = re.sub(r"\s*(=|,|\.\.)\s*", r"\1", text)
    for term in re.split(r"[\s;]+|,(?=[a-z])", tidy.strip()) if text else []:
        name, _, values = term.partition("=")
        if name not in SEARCHABLE or name in space:
            raise flags.UsageError(
                f"--space: cannot search '{term}'. Write NAME=LOW..HIGH or NAME=A,B,C once for any "
                f"of {', '.join(SEARCHABLE)}."
            )
        if name in fixed:
            raise flags.UsageError(f"--{name} is both given and in --space. Drop one.")
        words = values.split("..", 1) if ".." in values else values.split(",")
        numbers = [flags.check("train", {name: word})[name] for word in words]
        if ".." in values and numbers[0] >= numbers[1]:
            raise flags.UsageError(f"--space: in '{term}', the lower bound must come first.")
        space[name] = Range(*numbers) if ".." in values else tuple(numbers)
    return space
