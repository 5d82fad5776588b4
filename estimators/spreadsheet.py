"""Cells of the CSV that we write: valid UTF-8, and never taken for a formula."""

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", " ")


def path_cell(path: str) -> str:
    """With "./" in front the path still works. A byte that is not UTF-8 appears as \\xNN."""
    text = path.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return f"./{text}" if text.startswith(FORMULA_STARTS) else text


def text_cell(text: str) -> str:
    return f"'{text}" if text.startswith(FORMULA_STARTS) else text


def answer_cells(row: dict) -> list[str]:
    return [path_cell(row["path"]), text_cell(row["label"] or ""), f"{row['probability']:.6f}"]
