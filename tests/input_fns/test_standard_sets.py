import contextlib
import gzip
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_fns import DataError, cifar10, cifar100, fashion_mnist, mnist
from input_fns.data import Part
from input_fns.standard import idx
from tests.helpers import idx_bytes, small_mnist


def write_idx(folder, separator="-", suffix="", encode=bytes, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    for key, array in (small_mnist(50, 20) | changes).items():
        kind = "images" if key[0] == "x" else "labels"
        name = f"{'train' if 'train' in key else 't10k'}-{kind}{separator}idx{array.ndim}-ubyte"
        (folder / (name + suffix)).write_bytes(encode(idx_bytes(array)))
    return folder


def test_mnist_in_every_form(tmp_path):
    np.savez("mnist.npz", **small_mnist(50, 20))
    plain = write_idx(tmp_path / "parent [1]" / "MNIST" / "raw")
    write_idx(tmp_path / "parent [1]" / "FashionMNIST" / "raw", y_test=np.zeros(20, np.uint8))
    forms = [
        tmp_path,
        plain,
        plain.parent.parent,
        plain / "t10k-images-idx3-ubyte",
        write_idx(tmp_path / "gzipped", suffix=".gz", encode=gzip.compress),
        write_idx(tmp_path / "unzipped-by-a-browser", suffix=".gz"),
        write_idx(tmp_path / "dotted", separator="."),
        shutil.make_archive("archive", "zip", plain.parent),
    ]
    expected = mnist.load(Path("mnist.npz"))
    np.testing.assert_array_equal(expected.images.store[50:, ..., 0], small_mnist(50, 20)["x_test"])
    assert {mnist.load(Path(form)).fingerprint() for form in forms} == {expected.fingerprint()}
    assert not fashion_mnist.load(plain.parent.parent).part(Part.TEST).labels.any()
    shutil.rmtree(plain.parent.with_name("FashionMNIST"))
    with pytest.raises(DataError, match="another set"):
        fashion_mnist.load(plain.parent.parent)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "t10k-labels-idx1-ubyte .* is missing"),
        (b"", "t10k-labels.* is empty"),
        (idx_bytes(np.zeros(20, np.uint8))[:-1], "t10k-labels.* is cut short"),
        (
            gzip.compress(idx_bytes(np.zeros(20, np.uint8)), mtime=0)[:-9],
            "t10k-labels.* is cut short",
        ),
        (b"<html>Not found</html>", "t10k-labels.* is not an IDX file"),
        (idx_bytes(np.zeros(19, np.uint8)), "t10k-labels.* 20 images and 19 labels"),
        (idx_bytes(np.full(20, 10, np.uint8)), "t10k-labels.* label 10"),
    ],
)
def test_bad_idx_files_are_named(tmp_path, content, message):
    path = write_idx(tmp_path) / "t10k-labels-idx1-ubyte"
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(DataError, match=message):
        mnist.load(tmp_path)


@given(st.sampled_from([b"", b"\0\0\x08\1", b"\0\0\x08\3", b"\x1f\x8b"]), st.binary(max_size=20))
def test_idx_reader_gives_back_the_file_or_refuses(tmp_path_factory, start, rest):
    path = tmp_path_factory.getbasetemp() / "idx"
    path.write_bytes(start + rest)
    with contextlib.suppress(DataError):
        assert idx_bytes(idx.read_idx(path)) == start + rest


def write_cifar(folder, layout, protocol=None):
    folder.mkdir(parents=True)
    for seed, name in enumerate(layout.files):
        records = np.random.default_rng(seed).integers(0, 256, (6, 3072 + layout.label_bytes), "u1")
        records[:, layout.label_bytes - 1] %= len(layout.classes)
        if protocol is None:
            records.tofile(folder / f"{name}.bin")
        else:
            labels = records[:, layout.label_bytes - 1].tolist()
            batch = {b"data": records[:, -3072:].copy(), layout.label_key.encode(): labels}
            (folder / name).write_bytes(pickle.dumps(batch, protocol))
    return folder


@pytest.mark.parametrize("source", [cifar10, cifar100])
def test_cifar_agrees_with_numpy_in_every_form(tmp_path, source):
    layout = source.LAYOUT
    folder = write_cifar(tmp_path / "parent*" / "batches", layout)
    dataset = source.load(folder)
    rows = np.concatenate([np.fromfile(folder / f"{name}.bin", np.uint8) for name in layout.files])
    rows = rows.reshape(-1, 3072 + layout.label_bytes)
    images = rows[:, -3072:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    assert dataset.images.store.tobytes() == images.tobytes()
    assert list(dataset.images.labels) == list(rows[:, -3073])
    assert len(set(dataset.classes)) == int(source.__name__.rpartition("cifar")[2])

    archive = Path(shutil.make_archive("downloads/cifar", "gztar", folder.parent))
    pickles = [write_cifar(tmp_path / f"py{n}", layout, n) for n in (2, 4, 5)]
    for form in (folder.parent, archive, archive.parent, *pickles):
        assert source.load(form).fingerprint() == dataset.fingerprint()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: os.truncate(path, 0), "is empty"),
        (lambda path: os.truncate(path, 5000), "is cut short"),
        (lambda path: os.truncate(path, 2 * 3073), "has 2 records instead of 6"),
        (lambda path: path.write_bytes(b"\x0a" * 6 * 3073), "label 10"),
    ],
)
def test_bad_cifar_files_are_named(tmp_path, damage, message):
    damage(write_cifar(tmp_path / "c", cifar10.LAYOUT) / "data_batch_3.bin")
    with pytest.raises(DataError, match=f"data_batch_3.bin.*{message}"):
        cifar10.load(tmp_path)


def test_a_pickle_runs_no_code(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("made",)

    folder = write_cifar(tmp_path / "c", cifar10.LAYOUT, protocol=2)
    (folder / "test_batch").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(DataError, match="test_batch.*not allowed"):
        cifar10.load(folder)
    assert not Path("made").exists()
