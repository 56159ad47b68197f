"""Normalize, deduplicate and look up the names of columns and sheets."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from kmeans_fast._io.errors import InputError

MAX_LISTING_LENGTH = 160  # of the names in an error message
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ufeff\ufffe\uffff]")


def to_single_line(text: str, max_length: int | None = None) -> str:
    """Replace line breaks and control characters by spaces, and truncate to `max_length`."""
    text = unicodedata.normalize("NFC", " ".join(_CONTROL_CHARACTER.sub(" ", text).split()))
    if max_length is None or len(text) <= max_length:
        return text
    return text[: max_length - 1].rstrip() + "…"


def get_display_width(text: str) -> int:
    """Count the terminal cells that `text` takes: two for a CJK character, none for an accent."""
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )


def normalize_name(name: str) -> str:
    """Return a key that ignores case, character width, whitespace and underscores."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", to_single_line(name))).casefold()


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Append a number to each duplicate: x, x_2, x_3."""
    names = list(names)
    reserved = set(names)
    counts: dict[str, int] = {}
    result = []
    for name in names:
        candidate = name
        while name in counts and candidate in reserved:
            counts[name] += 1
            candidate = f"{name}_{counts[name]}"
        counts.setdefault(name, 1)
        reserved.add(candidate)
        result.append(candidate)
    return result


def find_name(key: str, names: list[str], source: str, noun: str = "column") -> int:
    """Return the index of `key` in `names`, or raise an error that suggests the closest match."""
    if key in names:
        return names.index(key)
    normalized_key, normalized_names = normalize_name(key), list(map(normalize_name, names))
    if normalized_names.count(normalized_key) == 1:
        return normalized_names.index(normalized_key)
    matches = difflib.get_close_matches(normalized_key, normalized_names, n=1) or [
        name for name in normalized_names if normalized_key and normalized_key in name
    ]
    if matches:
        hint = f"did you mean {names[normalized_names.index(matches[0])]!r}?"
    else:
        hint = f"it has {to_single_line(', '.join(names), MAX_LISTING_LENGTH)}"
    raise InputError(f"{source}: no {noun} {key!r}; {hint}")
