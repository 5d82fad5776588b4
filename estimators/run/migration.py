"""Reads model directories of format version 1. Nothing else knows that format.

Such a run has no record of its data. It has a fingerprint of the decoded images, and the checksums
of those that it trained on, from which the same splits can be cut again.
"""

import contextlib
import os
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from estimators.console import UserError
from estimators.run.settings import Settings
from input_fns import OWN_IMAGES
from input_fns.data import Dataset, Part
from input_fns.labels import is_known
from input_fns.pixels.colour import plain
from input_fns.pixels.decode import from_array
from input_fns.pixels.fit import fit
from input_fns.pixels.frame import Frame
from input_fns.splits.cut import cut
from input_fns.splits.record import Record
from input_fns.splits.seen import Seen

KNOWN_IMAGES = "known_images.bin"
# Version 1 judged each image of over 8 bits by itself, and its models learnt on what came of that.
WHITES = {"uint16": [65535], "int32": [255, 65535], "float32": [1, 255, 65535]}
MAX_BATCHES_OF_NEW_FILES = 500


def upgrade_settings(fields: Any) -> Any:
    """The content of run.json in today's format. What is malformed is left for validation."""
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        if fields["format_version"] == 1:
            frame = fields["frame"] | {"scales": _scales()}
            recipe = _upgrade_recipe(fields["recipe"])
            return fields | {"frame": frame, "recipe": recipe, "flags": _flags(fields)}
    return fields


def seen_by(folder: Path) -> Seen | None:
    """What the run's weights have trained on, if it is of version 1."""
    if not _is_version_1(folder):
        return None
    path = folder / KNOWN_IMAGES
    return Seen(np.fromfile(path, "<u4")) if path.exists() else Seen()


def rebuild_record(folder: Path, settings: Settings, load: Callable[[], Dataset]) -> Record | None:
    """The record that the run would have saved, if it is of version 1."""
    if (seen := seen_by(folder)) is None:
        return None
    for dataset in _as_it_may_have_been(load(), seen):
        dataset = dataset.sorted() if settings.dataset == OWN_IMAGES else dataset
        if dataset.fingerprint() == settings.fingerprint:
            share = settings.recipe.validation_share
            return Record.of(cut(dataset, share, settings.seed, seen.among(dataset)), seen)
    raise UserError(
        f"The data at {settings.data_dir or settings.dataset} is not what {folder} was trained on, "
        "and a run of format version 1 cannot say which files differ. To score it, use evaluate "
        "--data_dir. To train on it, choose a new --model_dir."
    )


def remove_leftovers(folder: Path) -> None:
    """After the run has been saved in today's format."""
    (folder / KNOWN_IMAGES).unlink(missing_ok=True)


def _is_version_1(folder: Path) -> bool:
    return b'"format_version":1' in b"".join((folder / "run.json").read_bytes().split())


def _scales() -> list[dict[str, Any]]:
    return [
        {"depth": depth, "black": 0, "whites": whites, "heeds_white_is_zero": False}
        for depth, whites in WHITES.items()
    ]


def _upgrade_recipe(old: dict[str, Any]) -> dict[str, Any]:
    network = {name: old[name] for name in ("layout", "resize") if old[name]}
    return old | {"network": network, "approach": "fine-tune" if old["pretrained"] else "scratch"}


def _flags(fields: dict[str, Any]) -> dict[str, Any]:
    """Flags that would give these settings. Which of them the user typed was not saved."""
    recipe, own_images = fields["recipe"], fields["dataset"] == OWN_IMAGES
    flags = {name: fields[name] for name in ("model", "dataset", "data_dir", "seed", "patience")}
    flags |= {name: fields[name] for name in ("checkpoint_steps", "warm_start_from")}
    flags |= {name: recipe[name] for name in ("batch_size", "learning_rate", "weight_decay")}
    flags |= {name: recipe[name] for name in ("label_smoothing", "mirror")}
    flags |= {"recipe": fields["recipe_name"], "train_steps": recipe["steps"]}
    default = "resnet18" if fields["frame"]["fit"] == "photo" else "fastnet"
    if own_images and fields["model"] == default:  # so that the same command finds the run
        del flags["model"]
    return {name: value for name, value in flags.items() if value is not None}


def _as_it_may_have_been(dataset: Dataset, seen: Seen) -> Iterator[Dataset]:
    """The likeliest first. Only the fingerprint can tell which is right."""
    dataset = dataset.subset(np.flatnonzero(is_known(dataset.images.labels)))
    for listed in _as_it_may_have_been_listed(dataset):
        yield listed
        if listed.files:
            yield from _without_new_files(listed, seen)
            yield (listed := _as_version_1_decoded_it(listed))
            yield from _without_new_files(listed, seen)


def _as_it_may_have_been_listed(dataset: Dataset) -> Iterator[Dataset]:
    """Version 1 took masks and stray splits too, and saw no splits in cat/train or beside it."""
    yield dataset
    if dataset.aside is not None:
        yield dataset.subset(np.flatnonzero(~dataset.aside[dataset.images.rows]))
    if dataset.files:
        yield replace(dataset, parts=np.full_like(dataset.parts, Part.TRAIN), test_name="test")


def _without_new_files(dataset: Dataset, seen: Seen) -> Iterator[Dataset]:
    assert dataset.files
    arrived = np.array([os.stat(dataset.files.paths[row]).st_ctime for row in dataset.images.rows])
    arrived[seen.among(dataset)] = 0
    moments = np.unique(arrived)
    longest_pauses = np.argsort(-np.diff(moments))[:MAX_BATCHES_OF_NEW_FILES]
    for moment in moments[longest_pauses]:
        yield dataset.subset(np.flatnonzero(arrived <= moment))


def _as_version_1_decoded_it(dataset: Dataset) -> Dataset:
    """It scrambled some turned TIFFs, and left out some JPEGs and PNGs that are read today."""
    assert dataset.files
    digests, readable = dataset.images.digests.copy(), np.ones(len(dataset.images), bool)
    todays_limit, PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_CHUNK, 2**20
    for position, row in enumerate(dataset.images.rows):
        try:
            digests[position] = _old_digest(dataset.files.paths[row], dataset.frame)
        except Image.UnidentifiedImageError:  # HEIC, whose decoding has not changed
            pass
        except (OSError, ValueError):
            readable[position] = False
    PngImagePlugin.MAX_TEXT_CHUNK = todays_limit
    dataset = replace(dataset, images=replace(dataset.images, digests=digests, groups=digests))
    return dataset.subset(np.flatnonzero(readable))


def _old_digest(path: str, frame: Frame) -> int:
    with Image.open(path) as image:
        least = max(2 * frame.height, 2 * frame.width, 256)
        image.draft(None, (least, least))
        image.load()
        with contextlib.suppress(Exception):
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            picture = from_array(np.asarray(image)[..., None], frame.scales).image
        else:
            picture = plain(image)
        return zlib.crc32(fit(picture, frame).tobytes())
