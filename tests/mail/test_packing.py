"""Readings as they are stored and exported, by this release and by the earlier ones."""

import orjson
import pytest

from spamfilter.mail.packing import intact, pack_reading, reading_from_fields
from spamfilter.mail.reading import read_message

HEADERS = [
    ("received", "from a by b id 7; Tue, 5 Mar 2024"),
    ("authentication-results", "mx; dkim=pass header.d=example.org"),
    ("dkim-signature", "v=1; d=example.org; b=AAAA"),
    ("x-ms-publictraffictype", "Email"),
    ("from", "Zoë <zoe@example.org>"),
    ("subject", "Счет"),
    ("references", "<1@example.org>"),
    ("x-mailer", "Plume"),
]
READING = read_message("".join(f"{n}: {v}\n" for n, v in HEADERS).encode() + b"\nhello")
OLD = {
    "headers": HEADERS,
    "text": "hello",
    "hidden": "",
    "unshown": "",
    "links": "",
    "markup": "",
    "structure": "text/plain  ",
    "attachments": "",
}


def test_an_old_reading_is_what_the_message_would_give_today():
    assert intact(orjson.dumps(list(OLD.values()))) == READING
    assert reading_from_fields(orjson.loads(orjson.dumps(OLD))) == READING


def test_a_reading_survives_the_ledger_and_an_export():
    assert intact(pack_reading(READING)) == READING
    assert reading_from_fields(orjson.loads(orjson.dumps(READING._asdict()))) == READING


def test_a_domain_that_an_old_reading_cut_short_is_not_believed():
    cut = "mx; spf=pass; dkim=pass header.d=bank.example".rjust(200)
    reading = reading_from_fields(OLD | {"headers": [("authentication-results", cut)]})
    assert [check[1] for check in reading.checks] == ["spf"]


@pytest.mark.parametrize(
    "fields",
    [
        OLD | {"text": 1},
        OLD | {"headers": [["from"]]},
        OLD | {"headers": [["from", 1]]},
        OLD | {"headers": None},
        OLD | {"other": ""},
        READING._asdict() | {"subject": None},
        READING._asdict() | {"senders": [1]},
        READING._asdict() | {"checks": [["mx", "spf"]]},
        READING._asdict() | {"is_bulk": ""},
    ],
)
def test_a_damaged_reading_is_refused(fields):
    assert intact(orjson.dumps(list(fields.values()))) is None
    with pytest.raises((TypeError, ValueError)):
        reading_from_fields(fields)


@pytest.mark.parametrize("data", [None, b"", b"7", b'"12345678"', b"{}", b"[1,"])
def test_what_is_no_reading_is_refused(data):
    assert intact(data) is None
