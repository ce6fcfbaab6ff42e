"""From headers, Authentication-Results and registrable domains."""

import pytest
from publicsuffixlist import PSLFILE, PublicSuffixList

from spamfilter.mail.addresses import MAX_SENDERS, all_addresses, parse_from, usual_form
from spamfilter.mail.checks import MAX_RESULTS, read_checks, signers_of
from spamfilter.mail.domains import registrable


@pytest.mark.parametrize(
    ("value", "name"),
    [
        ("X@Evil.example", ""),
        ("<x@evil.example.>", ""),
        ('"Doe, J. (x)" <x@evil.example>', "Doe, J. (x)"),
        ("Doe, J. <x@evil.example>", "Doe, J."),
        ("x@evil.example (Ann)", "Ann"),
        ("Win :) <x@evil.example>", "Win :)"),
        ("Sad :( <x@evil.example> :)", "Sad :("),
        ("Win <x@evil.example>;", "Win"),
        ("Win <x@evil.example", "Win"),
        ("I <3 you <x@evil.example>", "I <3 you"),
        ('Müller 12" Vinyl <x@evil.example>', 'Müller 12" Vinyl'),
        ('"Win <x@evil.example>', "Win"),
        ('Win <"x"@evil.example>', "Win"),
        ("Win < x (y) @ evil.example >", "Win"),
        ("Group: x@evil.example;", ""),
        ("a@good.example <x@evil.example>", "a@good.example"),
        ('"<a@good.example>" <x@evil.example>', "<a@good.example>"),
        (r'"\" <a@good.example>, " <x@evil.example>', r"\" <a@good.example>,"),
        ("x@evil.example (a (b) a@good.example)", "a (b) a@good.example"),
        ("=?utf-8?q?<a@good.example>,?= <x@evil.example>", "=?utf-8?q?<a@good.example>,?="),
        ("y" * 9000 + " <x@evil.example>", "y" * 9000),
    ],
    ids=lambda text: text[:50],
)
def test_the_address_is_found_however_it_is_written(value, name):
    assert parse_from(value) == (name, ["x@evil.example"])


@pytest.mark.parametrize(
    "value", ["", "Ann", "<>", '"a@good.example"', '"a@good.example" <>', "=?utf-8?q?a@b.example?="]
)
def test_a_name_is_no_address(value):
    assert parse_from(value)[1] == []


def test_every_address_is_found():
    both = ["a@a.example", "b@b.example"]
    for value in ("a@a.example, B <b@b.example>", "<a@a.example> <b@b.example>"):
        assert parse_from(value)[1] == both
    assert parse_from('"A <a@a.example>', 'B" <b@b.example>') == ("A", both)
    assert all_addresses(['"Doe, c@c.example" <A@a.example>', "Team: b@b.example;"]) == both
    assert parse_from("Shop <@evil.example>")[1] == ["@evil.example"]
    assert parse_from('"a@good.example"@evil.example')[1] == ["a@good.example@evil.example"]


@pytest.mark.parametrize(
    ("written", "usual"),
    [
        ("MÜLLER@Bücher.example", "müller@xn--bcher-kva.example"),
        ("a@bu\u0308cher.example", "a@xn--bcher-kva.example"),
        ("a@straße.example", "a@xn--strae-oqa.example"),
        ("à@a.example", "à@a.example"),
    ],
)
def test_international_addresses_keep_the_form_whose_hash_is_stored(written, usual):
    assert parse_from(f"<{written}>")[1] == [usual_form(written)] == [usual]


def test_the_kelvin_sign_is_no_k():
    assert usual_form("\u212aim@a.example") != "kim@a.example"
    assert usual_form("a@ban\u212a.example").lower() != "a@bank.example"


def test_outsize_senders_are_cut_short():
    long = "".join(map(chr, range(0x4E00, 0x4E00 + 250)))
    _, addresses = parse_from(*(f"a{n}@{long[:60]}.cn" for n in range(340)))
    assert len(addresses) == MAX_SENDERS
    assert usual_form(f"a@{long}") == f"a@{long}"


def test_google_s_checks():
    header = (
        'MX.google.com; dkim=pass header.i=@Shop.example header.b="e;/r"; arc=pass (i=2 spf=fail);'
        " spf=pass (google.com: a; dmarc=fail (b)) smtp.mailfrom=b=1@bounce.example;"
        " dmarc=pass (p=REJECT) header.from=shop.example"
    )
    assert read_checks([header]) == [
        ("mx.google.com", "dmarc", "pass", "shop.example"),
        ("mx.google.com", "dkim", "pass", "shop.example"),
        ("mx.google.com", "spf", "pass", "bounce.example"),
    ]


def test_microsoft_writes_no_id_and_only_one_header():
    header = "spf=none (IP) smtp.mailfrom=a.example;dmarc=none header.from=b.example;compauth=fail"
    assert read_checks([header, "dkim=pass header.d=b.example"]) == [
        ("microsoft", "dmarc", "none", "b.example"),
        ("microsoft", "compauth", "fail", ""),
        ("microsoft", "spf", "none", "a.example"),
    ]


def test_a_server_s_first_header_on_each_method_counts():
    checks = read_checks(
        [
            "mx 1; dmarc/1 = pass header.from=a.example",
            'mx; dkim=pass header.i=x@sub.a.example header.d="a.example"; dkim=fail header.d=b.c',
            "mx; dmarc=fail; dkim=pass header.d=bank.example",
            "other; dkim=pass header.d=bank.example",
        ]
    )
    assert [check[2] for check in checks] == ["pass", "pass", "fail", "pass"]
    assert signers_of(checks) == ["a.example"]
    assert signers_of(read_checks(["mx; none", "other; dkim=pass header.d=a.example"])) == []


def test_an_unnamed_signer_is_the_sender_only_if_dmarc_passes():
    assert signers_of(read_checks(["mx; dkim=pass; dmarc=pass"]), "a.example") == ["a.example"]
    assert signers_of(read_checks(["mx; dkim=pass; dmarc=none"]), "a.example") == []


def test_a_server_s_results_lie_on_one_side_of_its_received_header():
    assert len(read_checks(["mx; dkim=none", "", "mx; dmarc=pass"])) == 1
    assert len(read_checks(["mx; spf=pass", "", "mx; dmarc=pass", "mx; dkim=pass"])) == 1
    assert len(read_checks(["mx; spf=pass", "mx; dmarc=pass", "mx; dkim=pass", ""])) == 3


@pytest.mark.parametrize("chosen", ['"a;dkim=pass header.d=bank.example "', r'"\";dkim=pass "'])
def test_a_sender_s_own_text_adds_no_result(chosen):
    checks = read_checks([f"mx; spf=pass smtp.mailfrom={chosen}@evil.example"])
    assert checks == [("mx", "spf", "pass", "evil.example")]


def test_many_signatures_do_not_push_out_a_failure():
    checks = read_checks(["mx;" + "dkim=pass header.d=a.example;" * 99 + "dmarc=fail"])
    assert len(checks) == MAX_RESULTS
    assert ("mx", "dmarc", "fail", "") in checks


def test_registrable_domains_agree_with_the_whole_list():
    whole = PublicSuffixList()
    with open(PSLFILE, encoding="utf-8") as file:
        rules = [line.strip("!*.\n") for line in file if line.strip() and line[0] != "/"]
    for rule in [*rules, "ck"]:
        for host in (rule, f"b.{rule}", f"a.b.{rule}", f"a.b.{rule}".encode("idna").decode()):
            assert registrable(host) == (whole.privatesuffix(host) or host)


@pytest.mark.parametrize("host", ["", "localhost", "192.0.2.1", "co.uk", "a..b.c", "[::1]"])
def test_what_has_no_registrable_part_stays_whole(host):
    assert registrable(host) == host
