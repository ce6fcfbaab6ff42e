"""The forms of a word are one token, and every script has words."""

import string
import unicodedata

import pytest
from disarm import normalize_confusables

from spamfilter import SpamFilter
from spamfilter.tokens.disguises import LOOK_ALIKES
from tests.support import mail

tokens = SpamFilter().tokens


def words(text):
    return [token for token in tokens(mail(text, subject="")) if not {" ", ":"} & set(token)]


def disguises(text):
    return [token for token in tokens(mail(text)) if token.startswith("disguise:")]


@pytest.mark.parametrize(
    "form", ["ＶＩＡＧＲＡ", "via\u200bgra", "vi\u00adag\u2060ra", "via\x01gra", "v̲i̲a̲g̲r̲a̲"]
)
@pytest.mark.parametrize("rest", ["", " and so on" * 12])
def test_the_forms_of_a_word_are_one(form, rest):
    assert {"viagra", "subject:viagra"} <= set(tokens(mail(form + rest, subject=form + rest)))


@pytest.mark.parametrize(
    ("text", "plain", "kind"),
    [
        ("ᴠᴇʀɪꜰʏ ʏᴏᴜʀ ᴘᴀssᴡᴏʀᴅ", "verify your password", "small-capitals"),
        ("Fʀᴇᴇ ǫᴜᴏᴛᴇ ᴏғғᴇʀ", "free quote offer", "small-capitals"),
        ("Vеrifу yоur pаsswоrd", "verify your password", "look-alikes"),
        ("ΡayΡal Ιnvοice", "paypal invoice", "look-alikes"),
        ("ВАNК lօgiո viɑɡra", "bank login viagra", "look-alikes"),
        ("Gеt а сору of the file", "get a copy of the file", "look-alikes"),
        ("vérifiеz Grüßе", "vérifiez grüße", "look-alikes"),
        ("Бoльшaя cкидкa нa вcё", "большая скидка на всё", "look-alikes"),
        ("Большая скидка для Аmazon", "большая скидка для amazon", "look-alikes"),
        ("μεγάλο δώρo", "μεγάλο δώρο", "look-alikes"),
        ("𝐯𝐢𝐚𝐠𝐫𝐚 ⓝⓞⓦ 🅵🆁🅴🅴", "viagra now free", "styled-letters"),
    ],
)
def test_a_disguise_gives_the_plain_word_and_is_itself_a_token(text, plain, kind):
    assert words(text) == plain.split()
    assert disguises(text) == [f"disguise:{kind}"]


def test_a_senders_name_is_unmasked():
    assert {"name:paypal", "disguise:look-alikes"} <= set(tokens("From: PаyPal\n\nhi".encode()))


@pytest.mark.parametrize(
    "text",
    [
        "а сор и роса у моста",
        "the russian for dew is роса and not сор",
        "και το νερο ειναι κρυο",
        "купил iphone в москве",
        "ışık əla straße việt ɛɔ",
        "wait 10 μs or δt",
    ],
)
def test_real_words_stay(text):
    assert words(text) == text.split()
    assert disguises(text) == []


@pytest.mark.parametrize("text", ["会议", "かい", "회의"])
def test_chinese_japanese_and_korean_give_characters_and_pairs(text):
    assert {*text, " ".join(text), "x"} <= set(tokens(mail(f"x{text}x")))


@pytest.mark.parametrize(
    ("clusters", "before", "after"),
    [
        ("เงิ น ด่ ว น", "กู้", "อนุมัติ"),
        ("ເງິ ນ ດ່ ວ ນ", "ກູ້", "ຟຣີ"),
        ("ប្រា ក់ ក ម្ចី", "ទទួល", "ឥឡូវ"),
        ("ငွေ ချေး", "အခု", "ပါ"),
    ],
)
def test_a_word_without_spaces_gives_the_same_tokens_anywhere(clusters, before, after):
    word = clusters.replace(" ", "")
    found = " ".join(words(f"{before * 9}{word}{after}"))
    assert f" {' '.join(words(word))} " in found
    assert "".join(words(word)) == word
    assert words(word)[0] == clusters.split()[0]


@pytest.mark.parametrize(
    ("word", "marks"),
    [("مرحبا", "،؛؟۔"), ("बंद", "।॥"), ("বন্ধ", "।"), ("բարեւ", "։"), ("ሰላም", "።፣")],
)
def test_punctuation_ends_a_word(word, marks):
    for mark in marks:
        assert words(f"{word}{mark}{word}") == [word, mark, word]


def test_quotation_marks_and_ornaments_are_not_stray_bytes():
    assert {"да", "нет", "»", "密", "küçüğü"} <= set(
        words("«да» «нет» »»»»»»» 翰·史密斯·琼斯·李 küçüğü")
    )


def test_the_opening_ends_with_a_whole_word():
    opening = {token for token in tokens(mail("meadows " * 99)) if token.startswith("opening:")}
    assert opening == {"opening:note", "opening:meadows"}


def test_text_in_an_undeclared_charset_still_gives_recurring_tokens():
    for text in ("请开发票吧", "代开发票业务"):
        assert "b7a2 c6b1" in tokens(b"Subject: x\n\n" + text.encode("gbk"))


def test_the_look_alikes_are_unicodes_confusables():
    blocks = [
        (0x370, 0x588),
        (0x13A0, 0x13FE),
        (0x2C80, 0x2CE4),
        (0xA4D0, 0xA4F8),
        (0xAB70, 0xABC0),
    ]
    letters = [chr(code) for block in blocks for code in range(*block)]
    twins = {
        char: twin
        for char in letters
        if char.isalpha() and unicodedata.is_normalized("NFKC", char) and char != "μ"
        if (twin := normalize_confusables(char)) in set(string.ascii_letters)
    }
    assert twins == {char: group[0] for group in LOOK_ALIKES.split() for char in group[1:]}
