"""The forms of a word become one, and scripts get the gaps that their words need."""

import re
import unicodedata
from functools import cache, lru_cache

_ASCII = bytes(range(128))
# No language has such runs of Latin-1. They are the bytes of undeclared Chinese, Japanese or
# Korean, among others that happened to be valid UTF-8.
_STRAY_BYTES = re.compile("[\xa1-\xff](?:[^\0-\xff]{0,3}+[\xa1-\xff]){2,}+[\u0100-\u07ff]*+")
_STYLED_LETTERS = "\u24b6-\u24e9\U0001d400-\U0001d7cb\U0001f130-\U0001f189"
# What is not here is Latin, Chinese, Japanese, Korean or a symbol, which need only NFKC.
_NEEDS_MORE = (
    f"[\u0250-\u1dff\u2c80-\u2cff\ua4d0-\uabbf\ufb50-\ufdff\ufe70-\ufefc{_STYLED_LETTERS}]"
)
# NFKC leaves the letters that are white on black, and the lines that pass for underlining.
_NEGATIVES = {first + n: ord("a") + n for first in (0x1F150, 0x1F170) for n in range(26)}
_LINES = "[\u0332-\u0338]"
_MAY_NEED_GAPS = "[\u0550-\u1cff]"
_UNSPACED_BLOCKS = ((0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800))


def fold(text: str, disguises: set[str], keeps_disguise: bool = False) -> str:
    """Return a text as it is tokenized, and add to `disguises` the kinds that it uses.

    The case of ASCII is left to the tokenizer, which is quicker at it.
    """
    # Each step looks first at these alone, since most text has few.
    unusual = text.encode().translate(None, _ASCII).decode()
    if _STRAY_BYTES.search(unusual):
        text = _STRAY_BYTES.sub(_in_pairs, text)
    if not re.search(_NEEDS_MORE, unusual):
        if len(unusual) > len(text) // 16:
            return _normal(text).lower()
        for char in set(unusual):
            if (plain := _normal_char(char)) != char:
                text = text.replace(char, plain)
        return text
    # Imported here, as most mail need not wait for it.
    from spamfilter.tokens.disguises import unmask

    if re.search(f"[{_STYLED_LETTERS}]", unusual):
        disguises.add("styled-letters")
        text = text.translate(_NEGATIVES)
    text = re.sub(_LINES, "", _normal(text))
    unmasked = unmask(text, disguises)
    text = text if keeps_disguise else unmasked
    return (" ".join(_apart().split(text)) if re.search(_MAY_NEED_GAPS, text) else text).lower()


def _normal(text: str) -> str:
    # A ligature can unfold to 18 characters, so the length is held too.
    return unicodedata.normalize("NFKC", text)[: 2 * len(text) + 20]


@lru_cache(4096)
def _normal_char(char: str) -> str:
    return _normal(char).lower()


def _in_pairs(run: re.Match[str]) -> str:
    """Spell a run by its bytes, two to a character."""
    data = b"".join([char.encode("latin-1" if char <= "\xff" else "utf-8") for char in run[0]])
    # Short runs, and those that repeat a mark or two, are words and ornaments.
    is_stray = len(data) >= 6 and len({char for char in run[0] if char <= "\xff"}) > 2
    return f" {data.hex(' ', -2)} " if is_stray else run[0]


@cache
def _apart() -> re.Pattern[str]:
    """Match what stands as a word of its own, though no space says so.

    That is the punctuation of other scripts, and each cluster of Thai, Lao, Burmese or Khmer:
    a letter with its vowels and marks. Pairs of clusters stand in for a dictionary.
    """
    unspaced = [chr(code) for block in _UNSPACED_BLOCKS for code in range(*block)]
    letters = "".join(char for char in unspaced if char.isalpha())
    marks = "".join(char for char in unspaced if unicodedata.category(char)[0] == "M")
    others = map(chr, range(0x250, 0x2000))
    punctuation = "".join(char for char in others if unicodedata.category(char)[0] == "P")
    before, after, stacking = "เแโใไເແໂໃໄ", "ะาๅະາ", "\u1039\u17d2"
    return re.compile(
        f"([{punctuation}]|[{before}]?[{letters}](?:[{stacking}][{letters}]|[{marks}{after}])*+)"
    )
