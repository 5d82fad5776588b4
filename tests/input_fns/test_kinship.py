import io
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from input_fns.data import Dataset, Split
from input_fns.pixels.frame import Frame
from input_fns.splits.cut import assign_folds, hold_out
from input_fns.splits.kinship import find_kinship
from input_fns.splits.seen import Seen
from tests.helpers import digits, photograph


def recompressed(image):
    image.resize((40, 40)).save(stream := io.BytesIO(), "JPEG", quality=60)
    return Image.open(stream)


CHANGES = {
    "recompressed": recompressed,
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.25),
    "cropped": lambda image: image.crop((4, 1, 62, 60)),
    "mirrored": lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    "exported": lambda image: image.rotate(100, Image.Resampling.BILINEAR).crop((3, 3, 60, 60)),
}


def kinship_of(images, labels=None, side=64):
    pixels = np.stack([np.array(image.resize((side, side))) for image in images])
    split = Split.of(pixels, np.zeros(len(pixels)) if labels is None else labels)
    frame = Frame(*split.row_shape, "whole")
    return find_kinship(
        Dataset(tuple("0123456789"), frame, split, np.zeros(len(split), int)), Seen()
    )


def share_joined(numbers):
    return np.mean(np.bincount(numbers)[numbers] > 1)


@pytest.mark.parametrize("change", CHANGES)
def test_each_changed_copy_joins_its_original_and_no_other(change):
    originals = [photograph(number) for number in range(40)]
    found = kinship_of(originals + [CHANGES[change](image) for image in originals]).copies
    assert len(set(found[:40])) == 40 and np.mean(found[:40] == found[40:]) >= 0.95


def test_the_narrower_search_of_a_large_set_still_finds_copies(monkeypatch):
    monkeypatch.setattr("input_fns.splits.kinship.THOROUGH_UP_TO", 0)
    originals = [photograph(number) for number in range(400)]
    found = kinship_of(originals + [recompressed(CHANGES["mirrored"](i)) for i in originals]).copies
    assert len(set(found[:400])) == 400 and np.mean(found[:400] == found[400:]) > 0.9


def test_a_large_set_of_photographs_is_searched_for_crops_too(monkeypatch):
    monkeypatch.setattr("input_fns.splits.kinship.THOROUGH_UP_TO", 0)
    originals = [photograph(number) for number in range(40)]
    found = kinship_of(originals + list(map(CHANGES["exported"], originals)), side=128).copies
    assert np.mean(found[:40] == found[40:]) >= 0.95


def test_many_frames_of_a_few_scenes_make_one_group_each():
    random = np.random.default_rng(0)
    scenes = random.permutation(np.arange(120) % 4)
    boxes = [[*random.integers(0, 3, 2), *random.integers(62, 65, 2)] for _ in scenes]
    frames = [photograph(s).crop(box) for s, box in zip(scenes, np.array(boxes).tolist())]
    found = kinship_of(frames).copies
    assert len(set(found)) == len(set(zip(found, scenes))) == 4


def test_images_that_only_look_alike_stay_apart():
    numbers = [Image.fromarray(digit) for digit in digits()["x_test"][:600]]
    assert share_joined(kinship_of(numbers, digits()["y_test"][:600]).scenes) < 0.02
    on_one_jig = [Image.blend(photograph(0), photograph(n), 0.15) for n in range(1, 101)]
    assert share_joined(kinship_of(on_one_jig).scenes) < 0.02


def test_frames_that_follow_each_other_and_share_their_light_are_one_scene():
    lights = np.random.default_rng(0).uniform(0.2, 1, (30, 3)).repeat(4, 0)
    frames = [Image.fromarray((photograph(n) * lights[n]).astype(np.uint8)) for n in range(120)]
    found = kinship_of(frames).scenes.reshape(30, 4)
    assert np.mean(found == found[:, :1]) > 0.95 and len(np.unique(found)) > 15
    shuffled = [frames[n] for n in np.random.default_rng(0).permutation(120)]
    assert share_joined(kinship_of(shuffled).scenes) == 0


@given(st.integers(0, 999), st.integers(6, 40), st.integers(2, 5))
def test_no_cut_divides_a_group_or_takes_all_of_a_class(seed, count, classes):
    random = np.random.default_rng(seed)
    split = Split.of(random.integers(0, 256, (120, 2, 2), np.uint8), np.arange(120) % classes)
    split = replace(split, groups=random.integers(0, count, 120))
    held = hold_out(split, 0.15, seed, np.zeros(120, bool))
    assert not set(split.groups[held]) & set(split.groups[~held])
    assert set(split.labels[held]) == set(split.labels[~held]) == set(range(classes))
    folds = assign_folds(split, 3, seed)
    assert len(set(zip(split.groups, folds))) == len(set(split.groups)) and set(folds) == {0, 1, 2}
