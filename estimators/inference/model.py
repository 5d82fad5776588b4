"""A trained run, loaded once, that answers for any images."""

import functools
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from estimators.console import UserError
from estimators.insight.familiarity import Familiarity
from estimators.run.directory import Run, Snapshot
from input_fns.pixels.decode_many import Chunk
from input_fns.pixels.given import items_of, picture_to_show, pixels_of

if TYPE_CHECKING:
    from estimators.inference.classifier import Classifier
    from estimators.insight.heat_maps import Explainer

MANY_IMAGES, HEAT_MAP_SIDE = 32, 512

Row = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Answer:
    """What the model makes of one image."""

    name: Row  # its `path`, or else its `index`
    pixels: np.ndarray
    probabilities: np.ndarray
    unfamiliar: bool | None  # None if the run cannot tell
    error: str = ""  # if it could not be read


class Model:
    """Its methods take paths, arrays, Pillow images, lists of those, or a DataFrame."""

    def __init__(self, run: Run, *, tells_unfamiliar: bool = True) -> None:
        self._tells_unfamiliar = tells_unfamiliar
        self._classifiers: dict[bool, Classifier] = {}
        self.run, self.classes = run, run.settings.classes

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: Any) -> None:
        while self._classifiers:
            self._classifiers.popitem()[1].__exit__()
        if explainer := vars(self).pop("_explainer", None):
            explainer.close()

    def predict(self, images: Any, top_k: int | None = None) -> list[Row]:
        """Rows of `path` or `index`, with `label`, `probability` and `unfamiliar`, or `error`."""
        if top_k is not None and (not isinstance(top_k, int) or top_k < 1):
            raise UserError(f"top_k must be a whole number from 1, and not {top_k!r}.")
        return [
            row
            for one in self.answers(items_of(images, self.run.settings.frame))
            for row in self.rows(one, top_k)
        ]

    def probabilities(self, images: Any) -> np.ndarray:
        """A row for each image, and a column for each of `classes`."""
        return self._output(items_of(images, self.run.settings.frame), "probabilities")

    def embeddings(self, images: Any) -> np.ndarray:
        """For each image, the numbers that the network's last layer reads."""
        return self._output(items_of(images, self.run.settings.frame), "embedding")

    def answers(self, items: list[Any]) -> Generator[Answer, None, None]:
        for first, chunk, classifier in self._chunks(items):
            probabilities, unfamiliar = self.judge(chunk.images, classifier)
            for n, pixels in enumerate(chunk.images):
                name, error = _name(items, first + n), str(chunk.failures.get(n, ""))
                yield Answer(name, pixels, probabilities[n], unfamiliar[n], error)

    def judge(
        self, pixels: np.ndarray, classifier: "Classifier"
    ) -> tuple[np.ndarray, list[bool | None]]:
        if not self.familiarity:
            return classifier.run(pixels), [None] * len(pixels)
        probabilities, features = classifier.run_with_features(pixels)
        return probabilities, self.familiarity.is_unfamiliar(features).tolist()

    def rows(self, answer: Answer, top_k: int | None = None) -> list[Row]:
        """For the labels that the image is given, or else for its `top_k` likeliest."""
        if answer.error:
            return [answer.name | {"error": answer.error}]
        chosen = self.run.settings.objective.chosen(answer.probabilities)
        if top_k:
            chosen = np.argsort(-answer.probabilities, kind="stable")[:top_k].tolist()
        labels: list[tuple[str | None, Any]]
        labels = [(self.classes[label], answer.probabilities[label]) for label in chosen]
        return [
            answer.name
            | {
                "label": name,
                "probability": round(float(share), 6),
                "unfamiliar": answer.unfamiliar,
            }
            for name, share in labels or [(None, np.prod(1 - answer.probabilities))]
        ]

    def explained(self, image: Any, answer: Answer) -> tuple[Image.Image, Image.Image]:
        """The picture, and the same under the heat map of its likeliest class."""
        from estimators.insight.heat_maps import overlay

        [heat] = self._explainer.heat(answer.pixels[None], [int(answer.probabilities.argmax())])
        picture = picture_to_show(image, answer.pixels, self.run.settings.frame, HEAT_MAP_SIDE)
        return picture, overlay(picture, heat)

    def classifier(self, many: bool = False) -> "Classifier":
        from estimators.inference.classifier import Classifier

        if many not in self._classifiers:
            self._classifiers[many] = Classifier(
                self.run.settings, self.snapshot, many=many, portable=not many
            )
        return self._classifiers[many]

    @functools.cached_property
    def snapshot(self) -> Snapshot:
        return self.run.snapshot()

    @functools.cached_property
    def familiarity(self) -> Familiarity | None:
        if not self._tells_unfamiliar:
            return None
        return Familiarity.load(self.run.folder, self.snapshot.name)

    @functools.cached_property
    def _explainer(self) -> "Explainer":
        from estimators.insight.heat_maps import Explainer

        return Explainer(self.run.settings, self.snapshot)

    def _output(self, items: list[Any], output: str) -> np.ndarray:
        if not items:
            raise UserError("There are no images.")
        parts = []
        for first, chunk, classifier in self._chunks(items):
            for position, failure in chunk.failures.items():
                [name] = _name(items, first + position).values()
                raise UserError(f"Cannot read the image {name}: {failure}.")
            parts.append(classifier.run(chunk.images, output))
        return np.concatenate(parts)

    def _chunks(self, items: list[Any]) -> Iterator[tuple[int, Chunk, "Classifier"]]:
        first = 0
        with pixels_of(items, self.run.settings.frame) as chunks:
            classifier = self.classifier(many=len(items) > MANY_IMAGES)  # while the files decode
            for chunk in chunks:
                yield first, chunk, classifier
                first += len(chunk.images)


def _name(items: list[Any], index: int) -> Row:
    return {"path": items[index]} if isinstance(items[index], str) else {"index": index}
