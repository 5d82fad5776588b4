"""Finds the user's images and labels, without decoding them. `discover.py` is the way in.

    class_folders.py, file_names.py, tables/, arrays/, parquet.py   one reader a layout
    archives.py                     unpacks any of them
    folders_and_tables.py           where both are there
    labels.py, masks.py             the rules that hold for every layout

A reader's `read(tree, hints)` gives a `Listing`, or None if the data is not of its kind.
"""
