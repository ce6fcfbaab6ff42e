import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spamfilter.mail.html
from spamfilter.mail.html import (
    HARMLESS_CHARS,
    MAX_PARSED_PAGES,
    MAX_TAGS,
    css,
    read_html,
    strip_html,
)
from spamfilter.mail.reading import read_message
from tests.mail import pages
from tests.mail.hostile import FRAGMENTS, KINDS, fill
from tests.support import html, multipart


def seen(markup):
    return " ".join(read_html(markup).text.split())


either_way = pytest.mark.parametrize("read", [read_html, strip_html])


@pytest.mark.parametrize(
    "markup",
    [
        '<style>p{font-size:14px}</style><body style="font-size:0"><p>shown',
        '<style>.a b{font-size:14px}</style><p class=a style="font-size:0"><i><b>shown',
        '<p style="font-size:0"><b>shown</b></p><style>*{font-size:14px}</style>',
        '<p style="display:block!important;display:none">shown',
        '<style>p{display:block!important}</style><p style="display:none">shown',
        '<style>.b{display:none}.a{display:block}</style><p class="a b">shown',
        "<style>#i{display:block}.a{display:none}</style><p class=a id=i>shown",
        "<style>.a{display:none}</style><style>.a{display:block}</style><p class=a>shown",
        "<!doctype html><style>.A{display:none}</style><p class=a>shown",
        "<style>div.a{display:none}</style><p class=a>shown",
        "<style>div>b{display:none}</style><div><i><b>shown",
        "<style>.a,:nonsense{display:none}</style><p class=a>shown",
        "<template><style>p{display:none}</style></template><p>shown",
        '<p style="font-size:14px;font-size:0qq">shown',
        "<p style=\"content:'a;display:none;'\">shown",
        '<p hidden style="display:block">shown',
        '<span style="height:0;overflow:hidden">shown',
        '<p style="position:relative;left:-100px;margin-left:100px">shown',
        '<div style="font-size:0"><table><td>shown',
        '<div style="font-size:0"><p><font size=3></p><i></i><i></i>shown',
        "<table><div hidden><i></i><i></i><td>shown",
        '<p style="color:white">shown',
        '<div bgcolor=white><font color="white">shown',
        '<body bgcolor=white background="a.png"><font color="white">shown',
        '<p style="color:#fff;background:#fff url(a.png)">shown',
        '<p style="color:#fff;background:#fff;text-shadow:0 0 2px red">shown',
        '<p style="color:#fff;background:#fff"><a href=x>shown',
        "<body bgcolor=white><table><td bgcolor=navy><font color=white>shown",
        "<svg><style><p>shown",
        "<svg><title/><text><![CDATA[shown]]></text></svg>",
        "sh<x-y>o</x-y>w<?pi x?><i></i><!-- a > b -->n",
        # A declaration that could apply shows text, even where a browser would overrule it.
        '<style>.a{display:none!important}</style><p class=a style="display:block">shown',
        "<style>#i{display:none}.a{display:block}</style><p class=a id=i>shown",
        '<style>.x b{font-size:14px}</style><p style="font-size:0"><b>shown',
        '<style>@media print{.a{display:block}}</style><p class=a style="display:none">shown',
        '<style>p{b{top:0}display:block!important}</style><p style="display:none">shown',
        '<style>p{display:block!important;b{top:0}}</style><p style="display:none">shown',
        '<style>:is(.x,.a){display:block!important}</style><p class=a style="display:none">shown',
        r'<p style="display:none;d\69splay:block">shown',
        '<p style="display:none;/*;*/display/**/:block">shown',
        '<p style="display:none;all:initial">shown',
        '<div style="zoom:12"><p style="font-size:1px">shown',
        '<div style="text-shadow:0 0 red"><p style="color:transparent">shown',
        '<div style="height:0;overflow:hidden"><p style="position:fixed">shown',
        '<style>p{color:#eee!important}</style><body bgcolor=white><p style="color:#fff">shown',
        '<body bgcolor=black><span style="background:#fff"><div style="color:#fff">shown',
        '<svg><defs style="display:none"><text id=a>shown</text></defs><use href="#a"/></svg>',
    ],
)
@either_way
def test_text_shows(markup, read):
    assert read(markup).text.split() == ["shown"]


@pytest.mark.parametrize(
    "markup",
    [
        "<style>p{display:none}</style><p>meadow</p>",
        "<p class=a><b>meadow</b></p><style>i, .a{font-size:0}</style>",
        "<style><!-- @page{margin:0} p.A{visibility:collapse} --></style><p class=A>meadow</p>",
        '<style>.b{display:block}</style><p class=a style="display : none">meadow</p>',
        "<p style=\"font-family:'a;b';opacity:0.001\">meadow</p>",
        '<u style="display:inline-block;height:0;overflow:hidden">meadow</u>',
        '<p style="position:absolute;left:-9999px;top:-9999px">meadow</p>',
        '<div style="background:#FFF"><p style="color:rgb(255, 255, 254)">meadow</p></div>',
        "<table bgcolor=FFFFFF><td><font color=White><b>meadow</b></font></table>",
        '<p hidden><b style="display:none">meadow</b><img alt=field></p>',
        "<svg><desc>meadow</desc></svg>",
    ],
)
def test_text_is_hidden(markup):
    page = read_html(f"{markup}<div>shown")
    assert (page.text.split(), page.hidden.split()) == (["shown"], ["meadow"])


def test_a_letter_in_the_background_colour_is_a_gap():
    assert seen("<body bgcolor=white>cheap<font color=white>x</font>pills") == "cheap pills"


def test_letters_that_take_no_room_leave_no_gap():
    junk = '<span style="color:transparent;font-size:0px">x9</span>'
    assert seen(f'pa{junk}ss<b style="font-size:0"> </b>wo<br hidden>rd') == "password"


def test_a_space_in_a_layout_without_size_still_separates():
    link = '<a style="font-size:14px;padding:9px">{}</a>'
    assert (
        seen(f'<div style="font-size:0">{link.format("new")} {link.format("sale")}') == "new sale"
    )


@either_way
def test_alt_text_is_read(read):
    page = read('Try<img alt="slimming &amp; more"><img alt=drops src=a>n<img alt=""><img>ow')
    assert page.text.split() == ["Try", "slimming", "&", "more", "drops", "now"]
    assert page.links == ["a"]
    assert read("<input type=Image alt=order><input alt=never>").text.split() == ["order"]
    assert read("<math><input type=image alt=a>pills</input></math>").text.split() == ["a", "pills"]


@either_way
def test_a_drawing_gives_its_text_and_links(read):
    page = read(
        '<?xml version="1.0"?><svg><a xlink:href="//a.example"><text>Voice<tspan>mail</tspan>'
        '</text></a><text>waits</text><image href="//b.example"/><script>code()</script></svg>'
    )
    assert page.text.split() == ["Voicemail", "waits"]
    assert page.links == ["//a.example", "//b.example"]


@either_way
def test_repeated_links_crowd_out_no_other(read):
    assert read("<a href=a></a>" * 100 + "<a href=b>").links == ["a", "b"]


@pytest.mark.parametrize("padding", ["<!--{}-->", "<style>{}</style>", '<p title="{}">', "{}"])
@pytest.mark.parametrize("unit", [" ", "<br>", "\t<p>\n"])
def test_padding_does_not_push_the_text_out(padding, unit):
    padding = padding.format(fill(400_000, unit))
    page = read_html(f"{padding}<a href=//pay.example>cheap pills</a>{padding}")
    assert (page.text.split(), page.links) == (["cheap", "pills"], ["//pay.example"])


def test_a_long_comment_does_not_bring_hidden_text_back():
    assert seen(f"<!--{'x' * 2_000_000}--><p hidden>meadow</p>cheap pills") == "cheap pills"


def test_a_sheet_or_style_that_is_too_long_to_read_may_show_anything():
    sheet = f"<style>{fill(css.MAX_SHEET_CHARS + 99, '.a@{color:red}')}</style>"
    assert seen(f'{sheet}<p style="font-size:0">shown') == "shown"
    assert seen(f'<p style="font-size:0;{" " * css.MAX_STYLE_CHARS}">shown') == "shown"


def test_past_the_limit_all_text_and_links_count():
    markup = '<style>a{b:c}</style>one<P hidden>t<x y=">">w<!-- > -->&#111;<A HREF="a&amp;b">'
    padding = "<br>" * (MAX_TAGS - markup.count("<"))
    assert seen(padding + markup) == "one"
    page = read_html(f"<br>{padding}{markup}")
    assert (page.text.split(), page.links) == (["one", "two"], ["a&b"])


def test_a_messages_later_pages_are_only_stripped():
    parsed = [html("<p hidden>meadow</p>")] * MAX_PARSED_PAGES
    reading = read_message(multipart("mixed", *parsed, html("<p hidden>cheap pills</p>")))
    assert (reading.text, set(reading.hidden.split())) == ("cheap pills", {"meadow"})


@pytest.mark.parametrize("kind", [*KINDS, *pages.COSTLY])
def test_costly_html_is_searched_only_as_a_tree_of_bounded_size(kind, monkeypatch):
    take_hidden = spamfilter.mail.html.take_hidden

    def checked(document, sheets):
        assert document.xpath("count(//*)") <= 4 * MAX_TAGS
        assert sum(map(len, document.xpath("//@*"))) + len(document.text) < HARMLESS_CHARS
        return take_hidden(document, sheets)

    monkeypatch.setattr(spamfilter.mail.html, "take_hidden", checked)
    costly = KINDS[kind](15_000) if kind in KINDS else pages.COSTLY[kind]()
    page = read_html(f"{costly}<p><a href=//pay.example>cheap pi<i></i>lls</a>")
    if kind not in ("templates", "nested hiding", "distinct styles"):  # which do hide the rest
        assert "cheap pills" in page.text + page.hidden
        assert "//pay.example" in page.links or kind == "links" or "cheap" in page.hidden


@pytest.mark.parametrize(
    "markup",
    [
        "<textarea><!--</textarea> shown",
        "<xmp> shown </xmp>",
        "<plaintext><!-- shown",
        '<svg></svg><script>"<!--"</script> shown',
        "<div hidden><svg><style></div> shown",
        "<svg><title/><text> shown",
        "<svg><text><style/> shown",
    ],
)
@either_way
def test_raw_text_swallows_nothing(markup, read):
    assert "shown" in read(markup).text.split()


@settings(max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_any_markup_is_read_either_way(markup):
    parsed, stripped = read_html(f"first {markup}"), strip_html(f"first {markup}")
    assert "first" in parsed.text + parsed.hidden
    assert stripped.text.startswith("first")


def test_no_word_that_chromium_shows_is_hidden(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    sources = [pages.page(seed, odd=seed % 2) for seed in range(200)]
    rendered = pages.shown_by(browser, sources, tmp_path)
    hidden = found = 0
    for source, shown in zip(sources, rendered, strict=True):
        ours = set(pages.WORD.findall(read_html(source).text))
        assert shown <= ours, source
        unseen = set(pages.WORD.findall(source)) - shown
        hidden, found = hidden + len(unseen), found + len(unseen - ours)
    assert sum(map(len, rendered)) > 600
    assert found > 0.6 * hidden
