"""Charsets, in bodies, headers and file names."""

import base64
import encodings
import pkgutil

import pytest

from spamfilter.mail.decoding import to_text
from spamfilter.mail.headers import decode_header
from spamfilter.mail.reading import read_message


def body(data, label):
    head = f"Content-Type: text/plain; charset={label}\nContent-Transfer-Encoding: base64\n\n"
    return read_message(head.encode() + base64.b64encode(data)).text


@pytest.mark.parametrize(
    "label",
    [
        *('""', "us-ascii", "ANSI_X3.4-1968", "utf8", "unknown-8bit", "iso-2022-cn", "\xff\0"),
        *("x-user-defined", "rot13", "zlib", "base64", "hex", "idna", "punycode", "undefined"),
        *("unicode_escape", "raw-unicode-escape", "charmap", "mbcs"),
    ],
)
def test_what_names_no_charset_means_utf_8(label):
    assert body("Счет für \\x41 xn--a".encode(), label) == "Счет für \\x41 xn--a"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO-8859-1", "cp1252", "€5 “café”"),
        ("latin1", "cp1252", "€5"),
        ("gb2312", "gb18030", "朱镕基 發票"),
        ("x-gbk", "gb18030", "发票"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("cp949", "cp949", "똠방"),
        ("shift_jis", "cp932", "①髙橋"),
        ("windows-31j", "cp932", "①髙橋"),
        ("euc-jp", "euc_jis_2004", "①会議"),
        ("iso-2022-jp", "iso2022_jp_ext", "ｶｲｷﾞ会議"),
        ("iso-2022-kr", "iso2022_kr", "회의 budget"),
        ("hz-gb-2312", "hz", "发票 invoice"),
        ("big5", "big5hkscs", "發票嘅"),
        ("windows-874", "cp874", "ฟรี…"),
        ("iso-8859-8-i", "iso8859_8", "שלום"),
        ("utf-7", "utf-7", "café"),
        ("csISO2022KR", "iso2022_kr", "회의"),
        ("IBM852", "cp852", "Łódź"),
        ("cp866", "cp866", "счет"),
        ("koi8-u", "koi8_u", "ґанок"),
        ("KOI8-T", "koi8_t", "ҳисоб"),
        ("tis-620", "cp874", "ฟรี"),
        ("mac-roman", "mac_roman", "café"),
        ("x-mac-greek", "mac_greek", "δώρο"),
        ("x-mac-japanese", "shift_jis", "会議"),
        ("latin_1", "cp1252", "€5"),
        ("euckr", "cp949", "똠방"),
        ("iso-2022-jp-2", "iso2022_jp_2", "会議 회의"),
        ("utf-32", "utf-32", "café"),
        ("UTF-32BE", "utf-32-be", "café"),
        ("utf-8", "utf-32", "café"),
        ("iso-8859-1", "utf-8-sig", "café"),
        ("utf-8", "utf-16", "café"),
    ],
)
def test_a_label_is_read_as_clients_read_it(label, codec, text):
    assert body(text.encode(codec), label) == text


def test_every_charset_of_pythons_reads_any_bytes_as_text_that_can_be_stored():
    for codec in pkgutil.iter_modules(encodings.__path__):
        assert to_text(bytes(range(256)) + b"\0\xd8\0\0", codec.name).encode()


def test_a_bad_byte_costs_no_other_text():
    assert body("счет ".encode() + b"caf\xe9 \x92", "utf-8") == "счет café"
    assert body(b"a +2AA- b", "utf-7") == "a ? b"


def test_unknown_labels_are_not_kept():
    to_text(b"a", "x-invented")
    to_text(b"a", "cp-invented")
    assert not [label for label in encodings._cache if "invented" in label]


@pytest.mark.parametrize("tag", ['<meta charset="{}">', "<?xml version='1.0' encoding='{}'?>"])
def test_a_page_may_declare_its_own_charset(tag):
    raw = b"Content-Type: text/html\n\n" + f"{tag.format('gb2312')}发票".encode("gbk")
    assert read_message(raw).text == "发票"


@pytest.mark.parametrize("label", ["utf-16", "UTF-16BE", "unicode", "utf-32", "utf-7", "cp037"])
def test_a_page_cannot_claim_a_charset_that_its_tag_is_not_in(label):
    raw = f'Content-Type: text/html\n\n<meta charset="{label}">+cheap café'.encode()
    assert read_message(raw).text == "+cheap café"


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (b"=?iso-8859-1?Q?K\xfcche?=", "Küche"),
        (b"=?koi8-r?q?\xd3\xde\xc5\xd4?= f\xc3\xbcr", "счет für"),
        (b"=?utf-8?q?K\xc3\xbcche?=", "Küche"),
        (b"=?utf-8?q?K=C3?= =?UTF-8?b?vGNoZQ?=", "Küche"),
        (b"=?utf-8*de?q?a_b?= =?latin1?q?=FC?= c", "a bü c"),
        (b"a=?utf-8?q?b c? d?=e", "ab c? de"),
        (b"=?cp949?b?jGO55g==?=", "똠방"),
        (b"=?x?q?open =?x?q?shut?=", "=?x?q?open shut"),
    ],
)
def test_encoded_words(value, text):
    assert decode_header(value.decode("latin-1")) == text


@pytest.mark.parametrize(
    "parameter",
    [
        "filename*0*=utf-8''K%C3; filename*1*=%BCche%20a; filename*2=.exe",
        "filename*1*=%BCche%20a.exe; filename*0*=UTF-8'de'K%C3",
        "filename=other; filename*=iso-8859-1''K%FCche%20a.exe",
        'filename="=?utf-8?q?K=C3?= =?utf-8?q?=BCche_a.exe?="',
        'filename*0="=?utf-8?q?K=C3=B"; filename*1="Cche_a.exe?="',
        'filename*0="K\xc3"; filename*1="\xbcche a.exe"',
        "FILENAME=K\xc3\xbcche a.exe; size=5",
    ],
)
def test_file_names(parameter):
    raw = f"Content-Disposition: attachment; {parameter}\n\nMZ".encode("latin-1")
    assert read_message(raw).attachments == "Küche a.exe"
