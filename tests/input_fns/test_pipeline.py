import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_fns import DataError
from input_fns.data import Split
from input_fns.pipeline import Augmentation
from input_fns.pipeline.batches import Batches
from input_fns.splits.cut import cut, hold_out


def numbered(count, classes=2, shape=(8, 8, 3)):
    images = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    return Split.of(images, np.arange(count) % classes)


@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 5))
def test_each_epoch_has_every_example_once_and_no_batch_has_one_twice(count, size, seed):
    size = min(size, count)
    batches = Batches(numbered(count), size, seed)
    stream = [batches.rows(step) for step in range(4 * count // size + 1)]
    assert all(len(set(rows)) == size for rows in stream)
    for epoch in np.concatenate(stream)[: 4 * count].reshape(4, count):
        assert sorted(epoch) == list(range(count))


def test_order_differs_by_epoch_and_by_seed():
    split = numbered(100)
    orders = [Batches(split, 10, seed).rows(step) for seed, step in [(0, 0), (0, 10), (1, 0)]]
    assert len({tuple(rows) for rows in [*orders, range(10)]}) == 4


@pytest.mark.parametrize("parts", [2, 3])
def test_workers_parts_add_up_to_the_batch(parts):
    change = Augmentation(crop=6, shift=1, mirror=True, turns=True, warp=0.1, jitter=True)
    batches = Batches(numbered(50), 10, 1, change)
    for part in range(parts):
        for piece, whole in zip(batches.batch(7, part, parts).values(), batches.batch(7).values()):
            np.testing.assert_array_equal(piece, whole[part::parts])


def test_crops_and_mirrors_are_all_of_the_image_itself():
    split = numbered(1)
    batches = Batches(split, 1, 0, Augmentation(crop=6, mirror=True))
    windows = [split.store[0, y : y + 6, x : x + 6] for y in range(3) for x in range(3)]
    expected = {w.tobytes() for w in windows} | {w[:, ::-1].tobytes() for w in windows}
    assert {batches.batch(step)["rows"].tobytes() for step in range(300)} == expected


@pytest.mark.parametrize(("shape", "count"), [((8, 8, 3), 8), ((6, 8, 1), 4)])
def test_an_image_with_no_way_up_goes_through_every_orientation(shape, count):
    split = numbered(1, shape=shape)
    batches = Batches(split, 1, 0, Augmentation(mirror=True, turns=True))
    turned = [
        np.rot90(image, k) for image in (split.store[0], split.store[0, ::-1]) for k in range(4)
    ]
    expected = {image.tobytes() for image in turned if image.shape == shape}
    assert {batches.batch(step)["rows"].tobytes() for step in range(count)} == expected


def test_a_cutout_is_one_square_anywhere_and_spares_the_data():
    split = Split.of(np.zeros((200, 8, 8, 3), np.uint8), np.zeros(200))
    painted = Batches(split, 200, 0, Augmentation(cutout=4)).batch(0)["rows"].all(3)
    heights, widths = painted.any(2).sum(1), painted.any(1).sum(1)
    assert (painted.sum((1, 2)) == heights * widths).all() and set(heights) == {2, 3, 4}
    assert painted.any(0).all() and not split.store.any()


def test_jitter_spans_the_tutorials_ranges():
    split = numbered(500)
    batches = Batches(split, 500, 0, Augmentation(jitter=True))
    before, after = split.take(batches.rows(0)), batches.batch(0)["rows"]
    contrast = after.std((1, 2)) / before.std((1, 2))
    brightness = after.mean((1, 2)) - before.mean((1, 2))
    assert (contrast.min(), contrast.max()) == pytest.approx((0.2, 1.8), abs=0.02)
    assert (brightness.min(), brightness.max()) == pytest.approx((-63, 63), abs=1.5)


@given(st.integers(0, 100))
def test_identical_images_stay_on_one_side(seed):
    once = numbered(30, classes=3)
    thrice = once.subset(np.arange(90) % 30)
    marked = hold_out(thrice, 0.2, seed, np.zeros(90, bool))
    kept, held = thrice.subset(np.flatnonzero(~marked)), thrice.subset(np.flatnonzero(marked))
    assert not set(kept.digests) & set(held.digests)
    assert np.bincount(held.labels).tolist() == [6, 6, 6] and len(kept) == 72


def test_classic_mnist_holds_out_5000():
    from input_fns import mnist

    assert np.bincount(cut(mnist.load(), 1 / 12, 0).parts).tolist() == [55_000, 5_000, 10_000]


def test_too_few_images_to_split():
    with pytest.raises(DataError, match="too few"):
        hold_out(numbered(2), 0.5, 0, np.zeros(2, bool))
