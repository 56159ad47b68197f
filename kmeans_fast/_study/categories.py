"""Reduce a text column's categories: merge variants of one text, and pool the rare ones."""

import unicodedata
from itertools import compress

import numpy as np

from kmeans_fast._study.columns import MISSING_CODE, POOLED_CATEGORY

# A rare category is below both: a fraction of the rows, and a ratio to the mean category.
_MAX_RARE_FRACTION = 0.01
_MAX_RARE_RATIO = 0.25
_MAX_CODE_LENGTH = 2  # in a column of such codes, as of the genotypes AA, Aa and aa, case matters


def merge_aliases(
    categories: list[str], codes: np.ndarray
) -> tuple[list[str], np.ndarray, dict[str, str]]:
    """Merge texts that differ in case, character width or a final period into the most frequent.

    Return the new categories and codes, and the category of each text that was merged.
    """
    keys = [unicodedata.normalize("NFKC", text).casefold().removesuffix(".") for text in categories]
    if len(set(keys)) == len(keys) or max(map(len, keys)) <= _MAX_CODE_LENGTH:
        return categories, codes, {}
    by_frequency = np.argsort(-_count_codes(codes, len(categories)), kind="stable")
    text_by_key = {keys[code]: categories[code] for code in reversed(by_frequency)}
    code_by_text = {text: code for code, text in enumerate(sorted(text_by_key.values()))}
    targets = {text: text_by_key[key] for text, key in zip(categories, keys, strict=True)}
    mapping = np.array([*(code_by_text[target] for target in targets.values()), MISSING_CODE])
    aliases = {text: target for text, target in targets.items() if text != target}
    return list(code_by_text), mapping[codes], aliases


def pool_rare_categories(
    categories: list[str], codes: np.ndarray
) -> tuple[list[str], np.ndarray, list[str]]:
    """Return the new categories and codes, and the categories that the last one replaces."""
    counts = _count_codes(codes, len(categories))
    is_rare = counts < min(_MAX_RARE_FRACTION * counts.sum(), _MAX_RARE_RATIO * counts.mean())
    if np.count_nonzero(is_rare) < 2 or POOLED_CATEGORY in categories:
        return categories, codes, []
    kept, pooled = (list(compress(categories, mask)) for mask in (~is_rare, is_rare))
    mapping = np.append(np.where(is_rare, len(kept), np.cumsum(~is_rare) - 1), MISSING_CODE)
    return [*kept, POOLED_CATEGORY], mapping[codes], pooled


def _count_codes(codes: np.ndarray, n_categories: int) -> np.ndarray:
    return np.bincount(codes[codes != MISSING_CODE], minlength=n_categories)
