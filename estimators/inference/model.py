"""A trained run, loaded once, that answers for any images."""

import functools
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from estimators.console import UserError
from estimators.run.directory import Run, Snapshot
from input_fns.pixels.decode_many import Chunk
from input_fns.pixels.given import items_of, pixels_of

if TYPE_CHECKING:
    from estimators.inference.classifier import Classifier

MANY_IMAGES = 32

Row = dict[str, Any]


class Model:
    """Its methods take paths, arrays, Pillow images, lists of those, or a DataFrame."""

    def __init__(self, run: Run) -> None:
        self._run, self._classifiers = run, dict[bool, "Classifier"]()
        self.classes = run.settings.classes

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: Any) -> None:
        while self._classifiers:
            self._classifiers.popitem()[1].__exit__()

    def predict(self, images: Any, top_k: int | None = None) -> list[Row]:
        """Rows of `path` or `index`, with `label` and `probability`, or with `error`."""
        return list(self.rows(items_of(images), top_k))

    def probabilities(self, images: Any) -> np.ndarray:
        """A row for each image, and a column for each of `classes`."""
        return self._output(items_of(images), "probabilities")

    def embeddings(self, images: Any) -> np.ndarray:
        """For each image, the numbers that the network's last layer reads."""
        return self._output(items_of(images), "embedding")

    def rows(self, items: list[Any], top_k: int | None) -> Generator[Row, None, None]:
        if top_k is not None and (not isinstance(top_k, int) or top_k < 1):
            raise UserError(f"top_k must be a whole number from 1, and not {top_k!r}.")
        for first, chunk, probabilities in self._batches(items, "probabilities"):
            for position, own in enumerate(probabilities):
                name = _name(items, first + position)
                if position in chunk.failures:
                    yield name | {"error": str(chunk.failures[position])}
                else:
                    yield from (name | answer for answer in self.answers(own, top_k))

    def answers(self, probabilities: np.ndarray, top_k: int | None = None) -> list[Row]:
        """The labels that one image is given, or else its `top_k` likeliest."""
        if top_k:
            chosen = np.argsort(-probabilities, kind="stable")[:top_k].tolist()
        elif not (chosen := self._run.settings.objective.chosen(probabilities)):
            return [{"label": None, "probability": round(float(np.prod(1 - probabilities)), 6)}]
        return [
            {"label": self.classes[label], "probability": round(float(probabilities[label]), 6)}
            for label in chosen
        ]

    @functools.cached_property
    def snapshot(self) -> Snapshot:
        return self._run.snapshot()

    def _output(self, items: list[Any], output: str) -> np.ndarray:
        if not items:
            raise UserError("There are no images.")
        parts = []
        for first, chunk, values in self._batches(items, output):
            for position, failure in chunk.failures.items():
                [name] = _name(items, first + position).values()
                raise UserError(f"Cannot read the image {name}: {failure}.")
            parts.append(values)
        return np.concatenate(parts)

    def _batches(self, items: list[Any], output: str) -> Iterator[tuple[int, Chunk, np.ndarray]]:
        first = 0
        with pixels_of(items, self._run.settings.frame) as chunks:
            classifier = self._classifier(many=len(items) > MANY_IMAGES)  # while files decode
            for chunk in chunks:
                yield first, chunk, classifier.run(chunk.images, output)
                first += len(chunk.images)

    def _classifier(self, many: bool) -> "Classifier":
        from estimators.inference.classifier import Classifier

        if many not in self._classifiers:
            self._classifiers[many] = Classifier(self._run.settings, self.snapshot, many=many)
        return self._classifiers[many]


def _name(items: list[Any], index: int) -> Row:
    return {"path": items[index]} if isinstance(items[index], str) else {"index": index}
