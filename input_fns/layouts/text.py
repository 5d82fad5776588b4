"""Turns the bytes of a user's file into text."""

import re
from pathlib import Path

import chardet

from input_fns import DataError


def decode_text(content: bytes, origin: Path) -> tuple[str, list[str]]:
    """The text, and a note if its encoding had to be guessed."""
    # Thousands of plain file names would drown the few words that show the encoding.
    lines = (line for line in content.splitlines() if not line.isascii())
    cells = (cell for line in lines for cell in re.split(rb"[,;\t]", line) if not cell.isascii())
    sample = b" ".join(dict.fromkeys(cells)) or content[:1000]
    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(sample, encoding_era=era, prefer_superset=True)["encoding"]
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeError as error:
        raise DataError(f"{origin} is not text in one encoding. Save it as CSV UTF-8.") from error
    if text.isascii() or str(encoding).lower().startswith("utf"):
        return text, []
    return text, [
        f"{origin.name} does not name its encoding, and was read as {encoding}. If the classes "
        "look wrong, save it as UTF-8."
    ]
