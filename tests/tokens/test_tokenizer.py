"""The NumPy tokenizer must agree with a plain one."""

from itertools import groupby, pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from spamfilter.mail.reading import read_message
from spamfilter.tokens.fields import ALONE, FIELDS, GAP, field_texts
from spamfilter.tokens.tokenizer import FIELD_MASK, WORD_BYTES, keys_of, messages_of, tokenize


def plain_tokens(reading):
    """Yield (field, word) and (field, word, next word)."""
    for field, text in zip(FIELDS, field_texts(reading), strict=True):
        words = []
        chars = [char.encode().lower() for char in text.decode()]
        for kind, run in groupby(chars, lambda char, kinds=field.kinds: kinds[char[0]]):
            if kind != GAP:
                letters = list(run)
                words += letters if kind == ALONE else [b"".join(letters)[:WORD_BYTES]]
        yield from ((field.name, word) for word in words)
        yield from ((field.pairs, *pair) for pair in pairwise(words) if field.pairs)


def tagged_tokens(readings):
    """Return each token's message and key, and the token as `plain_tokens` gives it."""
    tokens = tokenize(readings)
    words = [(word,) for word in tokens.spellings.tolist()]
    pairs = [words[first] + words[first + 1] for first in tokens.pair_starts]
    tags = np.concatenate((tokens.words, tokens.pairs))
    rows = zip(messages_of(tags).tolist(), keys_of(tags).tolist(), words + pairs, strict=True)
    return [(place, key, (FIELDS[key & FIELD_MASK].name, *text)) for place, key, text in rows]


PIECES = [
    "a",
    "Offer",
    "x" * 31,
    " ",
    "\n",
    "\0",
    ".",
    "!?",
    "@",
    "<",
    "//",
    "é",
    "Да",
    "£",
    "会",
    "😀",
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join)
EMPTY = read_message(b"")
readings = st.builds(
    EMPTY._replace,
    senders=st.lists(texts, max_size=2),
    **{name: texts for name, value in EMPTY._asdict().items() if value == ""},
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(readings, min_size=1, max_size=3))
def test_a_batch_gives_each_message_its_plain_tokens_and_each_token_one_key(batch):
    found = tagged_tokens(batch)
    for place, reading in enumerate(batch):
        own = [token for message, _, token in found if message == place]
        assert sorted(own) == sorted(plain_tokens(reading))
    keyed = {(key, token) for _, key, token in found}
    assert len(keyed) == len({key for key, _ in keyed}) == len({token for _, token in keyed})


def test_keys_are_those_that_stores_hold():
    reading = EMPTY._replace(subject="Cheap", text="pills", links="//a.example")
    keys = {token: key for _, key, token in tagged_tokens([reading])}
    assert keys["body", b"pills"] == 0x1C432990957600
    assert keys["pairs", b"cheap", b"pills"] == 0x61CDCBBCE464F
    assert keys["site", b"a.example"] == 0x19C9184D68F004
    assert keys["opening", b"cheap"] == 0x1619F44013CD2E
