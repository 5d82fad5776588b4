"""Files that make one data set, such as mnist_train.csv and mnist_test.csv."""

import collections
from collections.abc import Callable
from pathlib import Path

from input_fns import DataError
from input_fns.layouts.split_names import rest_of, split_named_in


def one_family(
    files: list[Path], chosen: Path | None, name_of: Callable[[Path], str]
) -> list[Path]:
    """Those whose names differ only in the split. If there are several families, one is chosen."""
    families = collections.defaultdict(list)
    for path in files:
        name = name_of(path)
        families[rest_of(name) if split_named_in(name) else f"only {name}"].append(path)
    if chosen:
        return next((family for family in families.values() if chosen in family), [])
    if len(families) > 1:
        choices = "".join(f"\n  --data_dir={family[0]}" for family in families.values())
        raise DataError(f"There are several data sets here. Choose one by a file of it:{choices}")
    return next(iter(families.values()), [])
