"""Build the starter model from labelled mail: build_starter.py [--out FILE] INDEX...

With --reference, build the reference mail instead. Those in the package are made from the
sets that spamfilter/models/starter.txt names.
"""

import argparse
import zlib
from collections.abc import Iterable
from pathlib import Path
from random import Random

import numpy as np

from spamfilter.mail.reading import read_message
from spamfilter.models import adaptive, reference, settling, starter, tuning
from spamfilter.sources.finding import find_mail, open_mail, read_index
from spamfilter.sources.items import batches
from spamfilter.system.bundled import bundled
from spamfilter.tokens.tokenizer import FIELD_MASK, MAX_BATCH, tokenize

MAX_TOKENS = 350_000  # of 8 bytes each
# What a message says. Headers would teach only where and when each set was collected.
CONTENT = adaptive.field_numbers("body", "pairs", "opening", "subject", "link", "attachment")


def content_of(raws: Iterable[bytes]) -> settling.Numbered:
    """Return each message's distinct tokens in the CONTENT fields."""
    parts = []
    for batch in batches(raws, len):
        found = adaptive.distinct_tokens(tokenize([read_message(raw) for raw in batch]))
        tags = found.tags[np.isin(found.keys & FIELD_MASK, CONTENT)]
        content = adaptive.features_of(tags, len(batch))
        parts.append(settling.Numbered.of(content))
    return settling.Numbered.joined(parts)


def fingerprint() -> int:
    """Return a number that changes with the tokens of the bundled sample."""
    paths = [bundled(f"corpora/sample/{label}.mbox") for label in ("spam", "ham")]
    raws = [mail.raw for path in paths for found in find_mail(path) for mail in open_mail(found)]
    return zlib.crc32(content_of(raws).keys.astype("<i8").tobytes())


def build(lessons: list[tuple[bytes, str]]) -> bytes:
    """Return a starter's file, from (message, label)."""
    order = np.random.default_rng(0).permutation(len(lessons)).tolist()
    is_spam = np.array([lessons[place][1] == "spam" for place in order])
    mail = content_of(lessons[place][0] for place in order)
    chosen = _is_in_a_known_language(mail, is_spam)
    spread = np.bincount(mail.numbers)
    mail, keys, is_spam = mail.only(chosen), mail.keys, is_spam[chosen]

    spam = int(is_spam.sum())
    aims = [settling.aim(each, False, False, spam, len(is_spam) - spam) for each in is_spam]
    rows, weights = np.zeros((len(mail.keys), 2), np.int32), [0] * len(aims)
    for step in (tuning.FIRST_STEP, *[tuning.LATER_STEP] * tuning.SWEEPS):
        weights, _ = settling.settle(mail, rows, aims, weights, step)

    # One number a token: the weight in one class that gives the same ratio.
    ratios = adaptive.log_ratios(rows)
    net = np.sign(ratios) * tuning.SMOOTHING * np.expm1(np.abs(ratios))
    use = np.abs(ratios) * spread.take(keys.searchsorted(mail.keys)) * (np.abs(net) > 10)
    kept = np.sort(np.argsort(-use, kind="stable")[:MAX_TOKENS])
    return starter.pack(mail.keys[kept], net[kept], fingerprint())


def build_reference(lessons: list[tuple[bytes, str]]) -> bytes:
    """Return the reference mail's file, from a sample of the good messages."""
    raws = Random(0).sample([raw for raw, label in lessons if label == "ham"], MAX_BATCH)
    found = adaptive.distinct_tokens(tokenize([read_message(raw) for raw in raws]))
    return found.tags.astype("<i8").tobytes()


def _is_in_a_known_language(mail: settling.Numbered, is_spam: np.ndarray) -> np.ndarray:
    """Mail in a language that is rare here would teach only which class that language is in."""
    owners = np.arange(len(is_spam)).repeat(np.diff(mail.bounds))
    is_word = np.isin(mail.keys & FIELD_MASK, adaptive.field_numbers("body"))
    in_ham = np.bincount(mail.numbers[~is_spam[owners]], minlength=len(mail.keys))
    is_known = in_ham >= max(3, 0.005 * (~is_spam).sum())
    known, words = (
        np.bincount(owners, flags[mail.numbers], len(is_spam))
        for flags in (is_word & is_known, is_word)
    )
    return 2 * known >= words


def labelled(index: str) -> list[tuple[bytes, str]]:
    """Return the (message, label) of each line in an index."""
    return [(Path(path).read_bytes(), label) for label, path in read_index(index)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", nargs="+", metavar="INDEX")
    parser.add_argument("--out", type=Path, metavar="FILE")
    parser.add_argument("--reference", action="store_true")
    args = parser.parse_args()
    make = build_reference if args.reference else build
    out = args.out or Path(reference.BUNDLED if args.reference else starter.BUNDLED)
    data = make([lesson for index in args.indexes for lesson in labelled(index)])
    # A running filter has the old file mapped, so that is replaced and never overwritten.
    (draft := out.with_suffix(".partial")).write_bytes(data)
    draft.replace(out)
    print(f"{out}: {len(data):,} bytes")
