"""The rules that the labels of every layout go through, in the order of `settle`."""

import collections
import re
import unicodedata
from pathlib import Path

from input_fns import DataError
from input_fns.layouts.label_lists import split_lists
from input_fns.layouts.listing import (
    JOIN,
    NO_LABEL,
    Hints,
    Listing,
    Problem,
    clean,
    in_words,
    joined,
    parts_of,
    some_of,
)
from input_fns.layouts.split_names import rest_of, split_named_in

RARE_SLIP = 1 / 8  # of the usual spelling's images
FEW_UNLABELLED = 0.05
FOLD = re.compile(r"(?i)(k?fold|split|cv)[\W_]*(\d+|[a-j])")


def settle(listing: Listing, hints: Hints) -> Listing:
    _set_placeholders_aside(listing)
    _rename(listing, split_lists(listing, hints))
    if listing.typed:
        _merge_slips(listing)
    several = any(len(parts_of(label)) > 1 for label in set(listing.labels))
    if hints.classes:
        listing.multi_label = hints.model_is_multi_label
    else:
        listing.multi_label = several if hints.multi_label is None else hints.multi_label
        _refuse_impossible_classes(listing)
    if several and not listing.multi_label:
        _rename(listing, {label: in_words(label) for label in set(listing.labels)})
    return _without_unlabelled(listing, hints)


def _rename(listing: Listing, new_labels: dict[str, str]) -> None:
    if any(old != new for old, new in new_labels.items()):
        listing.labels = [new_labels.get(label, label) for label in listing.labels]


def _set_placeholders_aside(listing: Listing) -> None:
    """A competition's test images come with one made-up label, such as 0, for all."""
    given = set(listing.splits)
    for split in sorted(given - {"train"}) if "train" in given else []:
        rows = [row for row in listing.rows_in_use() if listing.splits[row] == split]
        labels = {listing.labels[row] for row in rows}
        if len(labels) != 1 or len(rows) < 2:
            continue
        label = in_words(labels.pop())
        # Someone who has filed images in a folder with a class's name means it.
        filed = bool(listing.paths) and label in map(clean, Path(listing.paths[rows[0]]).parts)
        if not filed or not any(map(str.isalpha, label)):
            why = f"all its labels are '{label}'" if label else "it has no labels"
            listing.set_aside(rows, f"Not using the {split} split: {why}.")


def _merge_slips(listing: Listing) -> None:
    """A rare "Cat" or "cat." is "cat". Where two such spellings are common, both are meant."""
    counts: collections.Counter[str] = collections.Counter()
    for label, count in collections.Counter(listing.labels).items():
        counts.update(dict.fromkeys(parts_of(label), count))
    spellings = collections.defaultdict(list)
    for name, _ in counts.most_common():
        bare = re.sub(r"(\.0*|\0+)$", "", unicodedata.normalize("NFKC", name))
        spellings[bare.casefold() if len(bare) > 1 else bare].append(name)
    meant: dict[str, str] = {}
    for usual, *others in spellings.values():
        rare = max(RARE_SLIP * counts[usual], min(counts[usual] - 1, 1))
        if all(counts[name] <= rare for name in others):
            meant |= dict.fromkeys(others, usual)
        else:
            listing.notes.append(
                f"Keeping {some_of([usual, *others])} apart, as none is a rare slip. If they are "
                "one class, spell it one way."
            )
    listing.notes += [f"Reading '{slip}' as '{usual}'." for slip, usual in meant.items()]
    slipped = (label for label in set(listing.labels) if meant.keys() & parts_of(label))
    _rename(listing, {old: joined(meant.get(n, n) for n in parts_of(old)) for old in slipped})


def _refuse_impossible_classes(listing: Listing) -> None:
    classes = listing.class_names()
    by_rest: dict[str, dict] = collections.defaultdict(dict)  # as for cat_train and cat_test
    for name in filter(split_named_in, classes):
        by_rest[rest_of(name)][split_named_in(name)] = name
    splits = [name for named in by_rest.values() if len(named) > 1 for name in named.values()]
    folds = [name for name in classes if FOLD.fullmatch(name)]
    if splits or len(folds) > 1:
        cure = "Give each class one folder, inside a folder for each split."
        if listing.typed:
            cure = "Name the column of the real labels with --label_column."
        raise DataError(
            f"The classes of {listing.place} would be {some_of(splits + folds)}, which are names "
            f"of splits or folds. {cure}"
        )


def _without_unlabelled(listing: Listing, hints: Hints) -> Listing:
    """An empty cell can mean that an image has none of the labels, or that nobody has looked."""
    blank = ("",) if listing.multi_label else ("", NO_LABEL)
    if not any(label in listing.labels for label in blank):
        return listing
    rows = [row for row in listing.rows_in_use() if listing.labels[row] in blank]
    could_be_none = [row for row in rows if listing.multi_label or listing.labels[row] == JOIN]
    is_open = hints.multi_label is None and not hints.classes
    if is_open and len(could_be_none) > FEW_UNLABELLED * len(listing.labels):
        raise DataError(
            f"{len(could_be_none):,} images of {listing.place} have no label. If they show none "
            "of the labels, pass --multi_label. If they have not been labelled yet, remove them."
        )
    if listing.multi_label:
        _rename(listing, {"": NO_LABEL})
        if rows and not hints.multi_label:
            listing.set_aside(rows, f"Not using {len(rows):,} image(s) that have no label.")
        return listing
    names = [listing.paths[row] if listing.paths else f"image {row:,}" for row in rows]
    listing.unreadable += [Problem(name, "", "it has no label") for name in names]
    return listing.subset([row for row, label in enumerate(listing.labels) if label not in blank])
