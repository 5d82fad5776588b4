"""Each layout, and the rules that hold for all of them."""

import gzip
import io
import json
import os
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from input_fns import DataError
from input_fns.layouts.in_memory import place_for
from tests.helpers import (
    COLOURS,
    digits,
    idx_bytes,
    listed,
    load,
    photograph,
    picture,
    save,
    write_classes,
    write_lines,
)

LAYOUTS = {}


def layout(write):
    """It gets a folder, and (image, labels, split) triples. It may return another place."""
    LAYOUTS[write.__name__] = write


def saved(folder, examples, name="{split}/{n}.png"):
    """The examples, with the names of their new files in place of the images."""
    names = [
        name.format(n=n, split=split, label="+".join(labels))
        for n, (_, labels, split) in enumerate(examples)
    ]
    for own, (image, _, _) in zip(names, examples):
        save(image, folder / own)
    return [(own, labels, split) for own, (_, labels, split) in zip(names, examples)]


def by_split(examples):
    return [(split, [e for e in examples if e[2] == split]) for split in ("train", "test")]


def classes_of(examples):
    return sorted({name for _, labels, _ in examples for name in labels})


def flags_of(examples, classes):
    return np.array([[name in labels for name in classes] for _, labels, _ in examples], int)


@layout
def class_folders(folder, examples):
    saved(folder, examples, "{split}/{label}/{n}.png")


@layout
def splits_inside_classes(folder, examples):
    saved(folder, examples, "{label}/{split}/{n}.png")


@layout
def one_table(folder, examples):
    rows = saved(folder, examples, "images/{n}.png")[::-1]
    write_lines(
        folder / "a.csv", ["file,tags,split", *(f"{p},{';'.join(c)},{s}" for p, c, s in rows)]
    )


@layout
def roboflow(folder, examples):
    classes = classes_of(examples)
    for split, rows in by_split(saved(folder, examples)):
        flags = flags_of(rows, classes)
        lines = [", ".join([Path(row[0]).name, *map(str, own)]) for row, own in zip(rows, flags)]
        write_lines(folder / split / "_classes.csv", [", ".join(["filename", *classes]), *lines])
    write_lines(folder / "README.roboflow.txt", ["Exported"])


@layout
def hub_metadata(folder, examples):
    for split, rows in by_split(saved(folder, examples)):
        records = [{"file_name": Path(path).name, "label": labels} for path, labels, _ in rows]
        write_lines(folder / split / "metadata.jsonl", map(json.dumps, records))


@layout
def lists_with_spaces(folder, examples):
    for split, rows in by_split(saved(folder, examples, "my images/{n} a.png")):
        write_lines(folder / "meta" / f"{split}.txt", [f"{p} {'|'.join(c)}" for p, c, _ in rows])


@layout
def workbook(folder, examples):
    book = openpyxl.Workbook()
    for path, labels, split in [("Photo", ["Kind"], "Set"), *saved(folder, examples)]:
        book.active.append([path, "; ".join(labels), split])
    book.save(folder / "labels.xlsx")


@layout
def parquet(folder, examples):
    classes = classes_of(examples)
    features = {"label": {"feature": {"names": classes, "_type": "ClassLabel"}}}
    (folder / "data").mkdir()
    for split, rows in by_split(examples):
        records = []
        for image, labels, _ in rows:
            image.save(stream := io.BytesIO(), "PNG")
            numbers = [classes.index(name) for name in labels]
            records.append(
                {"image": {"bytes": stream.getvalue(), "path": "../a"}, "label": numbers}
            )
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        table = pa.Table.from_pylist(records).replace_schema_metadata(metadata)
        for shard, part in enumerate((table[:1], table[1:])):
            pq.write_table(part, folder / "data" / f"{split}-0000{shard}-of-00002.parquet")


@layout
def npy_files(folder, examples):
    np.save(folder / "classes.npy", classes := classes_of(examples))
    for split, rows in by_split(examples):
        np.save(folder / f"X_{split}.npy", np.stack([image for image, _, _ in rows]))
        np.save(folder / f"y_{split}.npy", flags_of(rows, classes))


@layout
def pixel_tables(folder, examples):
    header = ",".join([*(f"pixel{n}" for n in range(24 * 24 * 3)), "label"])
    for split, rows in by_split(examples):
        lines = [",".join([*map(str, np.ravel(image)), ";".join(c)]) for image, c, _ in rows]
        write_lines(folder / f"signs_{split}.csv", [header, *lines])


@layout
def zipped(folder, examples):
    LAYOUTS["class_folders"](folder / "a" / "photos", examples)
    return shutil.make_archive(folder / "photos", "zip", folder / "a")


@layout
def tarred(folder, examples):
    LAYOUTS["roboflow"](folder / "a", examples)
    return shutil.make_archive(folder / "photos", "gztar", folder / "a")


@layout
def data_frame(folder, examples):
    return place_for(pd.DataFrame(examples, columns=["picture", "label", "split"]))


@settings(max_examples=8)
@given(
    st.lists(
        st.from_regex(r"[a-fé猫]{3,5}( [g-k]{3})?", fullmatch=True),
        min_size=3,
        max_size=4,
        unique_by=lambda name: name.split()[0],
    ),
    st.booleans(),
    st.integers(0, 1000),
)
def test_the_same_images_and_labels_give_the_same_data_in_every_layout(names, several, seed):
    kinds = [[name] for name in names] + [names[:2], names[1:]] * several
    examples = [
        (picture(seed + number), labels, "train" if number < 2 * len(kinds) else "test")
        for number, labels in enumerate(kinds * 3)
    ]
    fingerprints = {}
    for name, write in LAYOUTS.items():
        folder = Path(tempfile.mkdtemp(dir=".")).resolve()
        dataset = load(write(folder, examples) or folder)
        assert set(dataset.classes) == set(names) and not dataset.unreadable, name
        fingerprints[name] = dataset.fingerprint()
    assert len(set(fingerprints.values())) == 1, fingerprints


def test_stray_splits_are_left_out():
    for number, split in enumerate(("train", "test", "train_masks", "test_old")):
        write_classes(Path("data", split), 2, first_seed=10 * number)
    listing = listed("data")
    assert {Path(path).parts[-3] for path in listing.paths} == {"train", "test"}
    assert [note.split(":")[0][-8:] for note in listing.notes] == ["test_old", "in_masks"]
    shutil.move("data/train", "data/train_a")
    with pytest.raises(DataError, match="Both train_a and train_masks"):
        listed("data")


def mask(seed):
    rows, columns = np.mgrid[:64, :64]
    return Image.fromarray(np.hypot(rows - 30, columns - 20 - seed) < 12).convert("L")


@pytest.mark.parametrize(
    "name",
    ["{}_mask.png", "{}.png", "{}_m.jpg", "masks/{}.png", "gt_{}.bmp", "{}_segmentation.tif"],
)
def test_masks_are_left_out(name):
    for number in range(12):
        save(photograph(number), f"data/{number % 2}/case {number}.jpg")
        save(mask(number), f"data/{number % 2}/{name.format(f'case {number}')}")
    listing = listed("data")
    assert sorted(Path(p).name for p in listing.paths) == sorted(f"case {n}.jpg" for n in range(12))
    assert "12 file(s)" in listing.notes[0] and "masks" in listing.notes[0]


def test_photographs_of_masks_and_drawings_of_labels_stay():
    for number in range(12):
        save(photograph(number), f"faces/{('mask', 'no_mask')[number % 2]}/{number // 2}.jpg")
        save(mask(number), f"drawings/{('label', 'logo')[number % 2]}/{number // 2}.png")
    assert len(listed("faces").paths) == len(listed("drawings").paths) == 12


@pytest.mark.parametrize("target", ["..", "../..", "."])
def test_a_link_back_up_is_not_followed(clean, target):
    Path("data/red/up").symlink_to(target)
    assert load("data").fingerprint() == clean and "red/up" in listed("data").notes[0]


@pytest.mark.parametrize("every", [1, 3])
def test_a_folder_of_copies_of_the_others_is_no_class(rows, clean, every):
    Path("data/all").mkdir()
    for number, (path, _) in enumerate(rows[::every]):
        shutil.copy(f"data/{path}", f"data/all/{number}.png")
    assert load("data").fingerprint() == clean


def test_folds_and_flat_splits_are_no_classes():
    for fold in (1, 2):
        write_classes(Path(f"folds/fold_{fold}"), 2)
    with pytest.raises(DataError, match="fold_1, fold_2: pass .*\n.*blue, grün, red: pass"):
        listed("folds")
    with pytest.raises(DataError, match="fold_1, fold_2, which are names of splits or folds"):
        listed("folds", label_column="folder")
    for name in ("cat_train", "cat_test"):
        np.save(f"{name}.npy", np.zeros((9, 8, 8)))
    with pytest.raises(DataError, match="names of splits"):
        listed("cat_test.npy")
    write_classes(Path("flat"), 2, dict(zip(("train", "test", "extra"), COLOURS.values())))
    with pytest.raises(DataError, match="no labelled images"):
        listed("flat")


@pytest.mark.parametrize("name", ["{}.{}.jpg", "{}_{:03}.jpg", "{} ({}).jpg", "{1}-{0}.jpg"])
def test_labels_in_file_names(name):
    for number in range(8):
        save(picture(number), "data/train/" + name.format(("cat", "sea_lion")[number % 2], number))
        save(picture(number), f"data/test1/{number}.jpg")
    write_lines("data/sampleSubmission.csv", ["id,label", "1,0", "2,0"])
    listing = listed("data")
    assert sorted(listing.labels) == ["cat"] * 4 + ["sea_lion"] * 4
    assert "Not using 8 file(s) in test1: no label in the name." in listing.notes


def test_cameras_prefixes_are_no_labels():
    for number in range(8):
        save(picture(number), f"data/{('IMG', 'DSC')[number % 2]}_{number}.jpg")
    with pytest.raises(DataError, match="no labelled images"):
        listed("data")


def test_label_studios_csv(rows, clean):
    lines = ["annotation_id,annotator,choice,created_at,id,image,lead_time"]
    Path("data/images").mkdir()
    for n, (path, label) in enumerate(rows):
        Path("data", path).rename(f"data/images/IMG_{n}.png")
        lines.append(f"{n},{n % 2},{label},2024-01-01,{n},/data/upload/1/{n:08x}-IMG_{n}.png,2.5")
    write_lines("data/export.csv", lines)
    assert load("data").fingerprint() == clean


def test_emnist_is_turned_upright_and_named_and_one_of_several_sets_is_chosen():
    images, labels = digits()["x_test"][:40], digits()["y_test"][:40]
    for name, pixels in (("emnist-letters", images.swapaxes(1, 2)), ("kmnist", images)):
        for split, part in (("train", slice(30)), ("test", slice(30, 40))):
            for kind, array in (("images-idx3", pixels), ("labels-idx1", labels)):
                content = gzip.compress(idx_bytes(array[part]))
                Path(f"{name}-{split}-{kind}-ubyte.gz").write_bytes(content)
    write_lines("emnist-letters-mapping.txt", [f"{n} {65 + n} {97 + n}" for n in range(10)])
    with pytest.raises(DataError, match="several data sets.*\n.*emnist.*\n.*kmnist"):
        listed(".")
    emnist, kmnist = (
        listed(f"{n}-test-labels-idx1-ubyte.gz") for n in ("emnist-letters", "kmnist")
    )
    for listing in (emnist, kmnist):
        training = np.flatnonzero(np.array(listing.splits) == "train")
        assert np.array_equal(listing.arrays[training][..., 0], images[:30])
    assert emnist.labels == [chr(65 + int(label)) for label in kmnist.labels]


@pytest.mark.parametrize("header", [[], ["label," + ",".join(f"{n}x1" for n in range(784))]])
def test_a_table_of_pixels_with_an_unlabelled_test_table(header):
    images, labels = digits()["x_test"][:20], digits()["y_test"][:20]
    rows = [",".join(map(str, image.ravel())) for image in images]
    write_lines("data/train.csv", header + [f"{y},{row}" for y, row in zip(labels, rows)])
    write_lines("data/test.csv", [line.partition(",")[2] for line in header] + rows)
    for place in ("data", "data/train.csv"):
        listing = listed(place)
        assert np.array_equal(listing.arrays[np.arange(20)][..., 0], images)
        assert listing.labels == [str(label) for label in labels]


def test_npy_files_are_mapped_and_can_be_one_a_class():
    Path("data").mkdir()
    for name in ("cat", "dog"):  # sparse files of 40 GB, which take no room
        np.lib.format.open_memmap(f"data/{name}.npy", "w+", np.uint8, (10_000, 2000 * 2000))
    listing = listed("data")
    assert listing.arrays.shape == (20_000, 2000, 2000, 1) and set(listing.labels) == {"cat", "dog"}
    shutil.rmtree("data")


@pytest.mark.parametrize("name", ["../evil.png", "/tmp/evil.png", "a/../../b.png", "C:\\evil.png"])
def test_an_archive_that_leaves_its_folder_is_refused(name):
    with zipfile.ZipFile("a.zip", "w") as zipped:
        zipped.writestr(name, "x")
    with tarfile.open("a.tar.gz", "w:gz") as tarred:
        link = tarfile.TarInfo("a.png")
        link.type, link.linkname = tarfile.SYMTYPE, name
        tarred.addfile(link)
    for archive in ("a.zip", "a.tar.gz"):
        with pytest.raises(DataError, match="outside its folder"):
            listed(archive)
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).glob("estimators/unpacked/a.*"))


def test_an_archive_that_is_too_large_or_cut_short_is_refused(rows):
    header = tarfile.TarInfo("a.png")
    header.size = 2**31
    Path("bomb.tar.gz").write_bytes(gzip.compress(header.tobuf() + bytes(2**20)))
    with pytest.raises(DataError, match="unpacks to over 1 GiB"):
        listed("bomb.tar.gz")
    for kind in ("zip", "gztar"):
        archive = Path(shutil.make_archive("short", kind, "data"))
        archive.write_bytes(archive.read_bytes()[:5000])
        with pytest.raises(DataError, match="cut short"):
            listed(archive)


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_names_in_a_zip_that_does_not_say_their_encoding(encoding):
    names = {"苹果": "A", "香蕉": "B"}
    spelled = {name: letter * len(name.encode(encoding)) for name, letter in names.items()}
    write_classes(Path("data"), 2, dict(zip(spelled.values(), COLOURS.values())))
    content = Path(shutil.make_archive("a", "zip", "data")).read_bytes()
    for name, letters in spelled.items():
        content = content.replace(f"{letters}/".encode(), f"{name}/".encode(encoding))
    Path("a.zip").write_bytes(content)
    assert set(listed("a.zip").labels) == set(names)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_lone_test_table_leaves_the_training_folders_in_use(labelled):
    write_classes(Path("data/train"))
    for number in range(3):
        save(picture(100 + number), f"data/test/t{number}.png")
    rows = [f"t{number}.png,{name * labelled}" for number, name in enumerate(COLOURS)]
    write_lines("data/test.csv", ["file,label", *rows])
    assert listed("data").splits == ["train"] * 24 + ["test"] * 3 * labelled


def test_a_test_table_without_the_training_tables_column_has_no_labels(rows):
    lines = [f"{path},{'mf'[n % 2]},{label}" for n, (path, label) in enumerate(rows)]
    write_lines("data/train.csv", ["image,sex,target", *lines[:20]])
    write_lines("data/test.csv", ["image,sex", *(line.rpartition(",")[0] for line in lines[20:])])
    assert listed("data", label_column="target").splits == ["train"] * 20


def test_a_side_table_does_not_replace_wrapped_class_folders():
    rows = write_classes(Path("data/set/images"))
    write_lines("data/README.md", ["About"])
    lines = [f"images/{path},{'ab'[n % 2]}" for n, (path, _) in enumerate(rows)]
    write_lines("data/set/meta.csv", ["file,photographer", *lines])
    with pytest.raises(DataError, match="different labels"):
        listed("data")
    listing = listed("data", label_column="folder")
    assert set(listing.labels) == set(COLOURS) and "README.md" in listing.notes[0]


def test_a_table_of_pixels_with_the_label_last():
    rows = zip(digits()["x_test"][:20], digits()["y_test"])
    write_lines("t.csv", [",".join(map(str, [*image.ravel(), label])) for image, label in rows])
    assert listed("t.csv").labels[:3] == ["7", "2", "1"]
