"""Reads labels from names such as cat.0.jpg, great_pyrenees_12.jpg and 0012_cat.jpg."""

import collections
import os
import re

from input_fns.layouts.listing import Hints, Listing, clean
from input_fns.layouts.masks import set_masks_aside
from input_fns.layouts.split_names import split_folders, split_named_in
from input_fns.layouts.tree import Folder, Tree, may_be_an_image

WORDS = r"[^\W\d_]+(?:[ _'-][^\W\d_]+)*"
NAMED = re.compile(rf"({WORDS})[\W_]*\d[\d\W_]*|\d[\d\W_]*?({WORDS})")
# What cameras and programs call their files.
NOT_LABELS = re.compile(
    r"(?i)(img|image|dsc[a-z]?|dcim|pxl|dji|gopr|mvimg|p|pic|photo|picture|frame|scan|file|copy"
    r"|untitled|download|images|screen ?shot.*|whatsapp.*|img_e)"
)
MIN_NAMED_SHARE, MIN_IMAGES_A_LABEL = 0.9, 2


def read(tree: Tree, hints: Hints) -> Listing | None:
    listing = Listing(tree.root, "labels in file names", why_unused="no label in the name")
    splits, _ = split_folders(tree, ())
    folders: dict[Folder, str] = {(name,): split for name, split in splits.items()}
    folders = folders or dict.fromkeys([(), *((name,) for name in tree.with_images(()))], "train")
    for folder, split in folders.items():
        if folder and tree.with_images(folder) == [folder[-1]]:  # as train/train
            folder = (*folder, folder[-1])
        paths = [path for path in tree.files_in(folder) if may_be_an_image(path)]
        labelled = {path: label for path in paths if (label := _label_of(path))}
        if len(labelled) >= MIN_NAMED_SHARE * len(paths):
            listing.add(list(labelled), list(labelled.values()), split)
    counts = collections.Counter(listing.labels)
    if len(counts) < 2 or len(listing.labels) < MIN_IMAGES_A_LABEL * len(counts):
        return None
    set_masks_aside(listing)
    return listing


def _label_of(path: str) -> str:
    match = NAMED.fullmatch(clean(os.path.splitext(os.path.basename(path))[0]))
    label = (match[1] or match[2]) if match else ""
    return "" if NOT_LABELS.fullmatch(label) or split_named_in(label) == "test" else label
