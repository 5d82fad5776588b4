import errno
import os
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from input_fns import DataError, own
from input_fns.data import Part
from input_fns.layouts.discover import list_images
from input_fns.pixels.frame import Frame
from input_fns.pixels.survey import survey
from input_fns.splits.cut import cut
from tests.helpers import COLOURS, digits, load, picture, write_classes


def test_names_nesting_and_litter_change_nothing(clean):
    data = Path("data")
    (data / "red" / "2020" / "may").mkdir(parents=True)
    (data / "red/016.png").rename(data / "red/2020/may/写真 1.JPG")
    (data / "red/017.png").rename(data / "red/no extension")
    (data / "red/loop").symlink_to(data.resolve() / "red")
    (data / "grün").rename(data / unicodedata.normalize("NFD", "grün"))
    for litter in (
        ".ipynb_checkpoints/a",
        "__MACOSX/red/a",
        "red/._016",
        "red/Thumbs.db",
        "README",
    ):
        (data / litter).parent.mkdir(parents=True, exist_ok=True)
        picture(99).save(data / litter, "PNG")
    assert load(data).fingerprint() == clean and not load(data).unreadable


def test_unreadable_files_are_listed_and_left_out(clean):
    Path("data/red/empty.png").touch()
    Path("data/red/link.png").symlink_to("nowhere")
    for dataset in (load("data"), load("data")):  # decoded, then cached
        assert dataset.fingerprint() == clean
        assert [Path(p.path).name for p in dataset.unreadable] == ["empty.png", "link.png"]


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val", "test"),
        ("training_set", "seg_val", "testSet"),
        ("TRAIN", "Validation", "Test"),
    ],
)
def test_given_splits_are_kept_and_classes_map_by_name(names):
    write_classes(Path("data/data", names[0]), 8)
    write_classes(Path("data/data", names[1]), 2, first_seed=100)
    write_classes(Path("data/data", names[2]), 3, {"Red": COLOURS["red"]}, 200)
    dataset = load("data")
    train, validation, test = map(cut(dataset, 0.02, 0).part, list(Part)[:3])
    assert dataset.classes == ("blue", "grün", "red")
    assert (len(train), len(validation), test.labels.tolist()) == (24, 6, [2, 2, 2])


def test_val_without_test_is_for_the_final_score_alone():
    write_classes(Path("data/train"), 10)
    write_classes(Path("data/valid"), 4, first_seed=100)
    dataset = load("data")
    assert np.bincount(cut(dataset, 0.02, 0).parts).tolist() == [27, 3, 12]
    assert dataset.test_name == "val"


def test_an_unlabelled_test_folder_and_our_own_output_are_not_data(clean):
    write_classes(Path("more/train"))
    write_classes(Path("more/test"), 2, {"unknown": COLOURS["red"]}, 100)
    Path("data/runs/a").mkdir(parents=True)
    Path("data/runs/a/run.json").touch()
    for dataset in (load("more"), load("data")):
        assert dataset.fingerprint() == clean and not dataset.unreadable


def test_a_class_can_be_called_train():
    write_classes(Path("data"), 4, {"bus": COLOURS["red"], "train": COLOURS["blue"]})
    assert load("data").classes == ("bus", "train")


def test_refusals():
    write_classes(Path("one"), 4, {"red": COLOURS["red"]})
    Path("empty").mkdir()
    write_classes(Path("huge"))
    Image.new("1", (16_000, 16_000)).save("huge/red/poster.png")
    for place, message in [
        ("one", "only the class 'red'"),
        ("empty", "no labelled images"),
        ("absent", "does not exist"),
        ("huge", "poster.png.*250,000,000 pixels"),
    ]:
        with pytest.raises(DataError, match=message):
            load(place)


def test_an_unreadable_folder_is_listed(clean, monkeypatch):
    Path("data/red/locked").mkdir()
    scandir = os.scandir

    def refusing(folder):  # the tests may run as root, whom permissions do not stop
        if str(folder).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    dataset = load("data")
    assert dataset.fingerprint() == clean and "locked" in dataset.unreadable[0].path


def test_each_form_of_npz_gives_the_folders_result(rows, clean):
    x = np.stack([np.array(Image.open(f"data/{path}")) for path, _ in rows])
    names, y = np.array([label for _, label in rows]), np.arange(24) // 8
    for arrays in (
        {"x": x, "y": names},
        {"images": x / 255, "labels": y[:, None], "classes": list(COLOURS)},
        {"X_train": x.transpose(0, 3, 1, 2), "Y_train": np.eye(3)[y], "classes": list(COLOURS)},
    ):
        np.savez("arrays.npz", **arrays)
        assert load("arrays.npz").fingerprint() == clean
    for arrays, message in (
        ({"x": x, "y": y[1:]}, "24 images, for 23 labels"),
        ({"x": x, "y": names.astype(object)}, "plain arrays"),
        ({"x": x}, "must hold images and labels"),
    ):
        np.savez("arrays.npz", **arrays)
        with pytest.raises(DataError, match=message):
            load("arrays.npz")


def test_survey_tells_photographs_from_drawings(rows):
    assert survey(list_images(Path("data"))).frame == Frame(24, 24, 3, "whole")
    np.savez("digits.npz", x=digits()["x_test"][:99], y=digits()["y_test"][:99])
    assert survey(list_images(Path("digits.npz"))).frame == Frame(28, 28, 1, "drawing")
    lakes = np.random.default_rng(0).integers(60, 66, (20, 64, 64, 3), np.uint8)
    np.savez("lakes.npz", x=lakes, y=np.arange(20) % 2)
    assert not survey(list_images(Path("lakes.npz"))).drawings


def surveyed(place):
    listing = list_images(Path(place))
    return own.load(listing, survey(listing).frame, adapt=True)


def test_one_colour_picture_outside_the_sample_makes_the_set_colour():
    for path, _ in write_classes(Path("data"), 70):
        if path != "red/141.png":
            Image.open(f"data/{path}").convert("L").save(f"data/{path}")
    assert survey(list_images(Path("data"))).frame.channels == 1
    assert surveyed("data").frame.channels == 3


@pytest.mark.parametrize(
    ("white", "dtype"),
    [
        (1023, "u2"),
        (4095, "u2"),
        (16383, "u2"),
        (65535, "u2"),
        (4095, "i4"),
        (1, "f4"),
        (1023, "f4"),
    ],
)
def test_a_deep_set_gives_the_pixels_of_its_8_bit_copy(white, dtype):
    """Some images are dark, and must stay so. One has a hot pixel."""
    grey = np.stack([np.array(picture(n, (40, 40)))[..., 0] // (1 + n % 3 * 4) for n in range(12)])
    values = grey * (white / 255)
    values = (values if dtype == "f4" else values.round()).astype(dtype)
    grey[0, 0, 0], values[0, 0, 0] = 255, 65535
    np.savez("arrays.npz", x=values, y=np.arange(12) % 2)
    for number, image in enumerate(values):
        Path(f"files/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"files/{number % 2}/{number}.tif")
    np.savez("plain.npz", x=grey, y=np.arange(12) % 2)
    for place in ("files", "arrays.npz"):
        dataset = surveyed(place)
        assert dataset.fingerprint() == surveyed("plain.npz").fingerprint()
        assert dataset.frame.fit == "whole" and dataset.frame.scales[0].whites == (white,)


def test_negative_values_get_a_black_of_their_own():
    values = np.linspace(-1, 1, 4 * 16 * 16, dtype=np.float32).reshape(4, 16, 16)
    np.savez("arrays.npz", x=values, y=[0, 0, 1, 1])
    pixels = surveyed("arrays.npz").images.store[np.arange(4)]
    assert abs(pixels[..., 0] - (values + 1) * 127.5).max() <= 0.51
