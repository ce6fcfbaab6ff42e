import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamfilter.mail.html import Budget, budget, parsing, read_html
from tests.mail import pages
from tests.mail.hostile import FRAGMENTS, KINDS, fill


def seen(markup):
    return " ".join(read_html(markup).text.split())


@pytest.fixture(params=["whole", "in slices"])
def either_way(request, monkeypatch):
    if request.param == "in slices":
        monkeypatch.setattr(parsing, "MAX_WHOLE_TAGS", -1)
        monkeypatch.setattr(parsing, "SLICE_TAGS", 3)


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
        "<style>.A{display:none}</style><p class=a>shown",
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
        "sh</div>o<td>w<?pi x?><i></i><i></i><!-- a > b --><br hidden>n",
    ],
)
def test_text_shows(markup, either_way):
    assert seen(markup) == "shown"


@pytest.mark.parametrize(
    "markup",
    [
        "<style>p{display:none}</style><p>meadow</p>",
        "<style>.a b{opacity:0}</style><p class=a><i><b>meadow</b></i></p>",
        "<p class=a><b>meadow</b></p><style>.a>b{font-size:0}</style>",
        '<style>.a{display:none!important}</style><p class=a style="display:block">meadow</p>',
        "<style>#i{display:none}.a{display:block}</style><p class=a id=i>meadow</p>",
        "<style>@media screen{p{visibility:hidden}}</style><p>meadow</p>",
        '<style>.x b{font-size:14px}</style><p style="font-size:0"><b>meadow</b></p>',
        '<p style="display:none!important;display:block">meadow</p>',
        '<div style="background:#FFF"><p style="color:rgb(255, 255, 254)">meadow</p></div>',
        '<div style="color:black"><p style="background-color:#000">meadow</p></div>',
        "<table bgcolor=FFFFFF><td><font color=White><b>meadow</b></font></table>",
        "<style>body{background:white}.a{color:#fff}</style><p class=a>meadow</p>",
        "<svg><desc>meadow</desc></svg>",
    ],
)
def test_text_is_hidden(markup, either_way):
    page = read_html(f"{markup}<div>shown")
    assert (page.text.split(), page.hidden.split()) == (["shown"], ["meadow"])


def test_a_letter_in_the_background_colour_is_a_gap():
    assert seen("<body bgcolor=white>cheap<font color=white>x</font>pills") == "cheap pills"


def test_a_drawing_gives_its_text_and_links(either_way):
    page = read_html(
        '<?xml version="1.0"?><svg><a xlink:href="//a.example"><text>Voice<tspan>mail</tspan>'
        '</text></a><text>waits</text><image href="//b.example"/><script>code()</script></svg>'
    )
    assert page.text.split() == ["Voicemail", "waits"]
    assert page.links == ["//a.example", "//b.example"]


def test_repeated_links_crowd_out_no_other():
    assert read_html("<a href=a></a>" * 100 + "<a href=b>").links == ["a", "b"]


@pytest.mark.parametrize(
    "junk", ["<b></b>", "<!---->", "<p hidden>meadow</p>", "<style>.a@{color:red}</style>", "<br>"]
)
def test_junk_does_not_bring_hidden_text_back(junk):
    filler = '<div style="display:none">' + "<p>meadow</p>" * 2000 + "</div>"
    assert seen(f"{fill(70_000, junk)}{filler}cheap pills{filler}") == "cheap pills"


def test_a_sheet_past_the_budget_may_show_anything():
    sheet = f"<style>{fill(900_000, '.a@{color:red}')}b{{font-size:14px}}</style>"
    assert seen(f'{sheet}<p style="font-size:0"><b>shown</b><p style="opacity:0">x') == "shown"


@pytest.mark.parametrize("kind", KINDS)
def test_costly_html_reaches_the_parser_only_within_the_budget(kind, monkeypatch):
    elements, parse = [], parsing.parse

    def counted(html, **options):
        assert html.count("<") <= parsing.MAX_WHOLE_TAGS
        document = parse(html, **options)
        elements.append(document.xpath("count(//*) + count(//@*) div 8"))
        return document

    monkeypatch.setattr(parsing, "parse", counted)
    page = read_html(f"{KINDS[kind](50_000)}<p><a href=//pay.example>cheap pi<i></i>lls</a>")
    assert sum(elements) < budget.MAX_COPIES
    if kind not in ("ancestors times elements", "nested hiding", "distinct styles"):
        assert "cheap pills" in page.text + page.hidden
    assert "//pay.example" in page.links or kind in ("links", "distinct styles")


@pytest.mark.parametrize("tags", [3000, budget.MAX_TAGS], ids=["in slices", "stripped"])
@pytest.mark.parametrize(
    "markup",
    [
        "<textarea><!--</textarea> shown",
        "<xmp> shown </xmp>",
        "<plaintext><!-- shown",
        '<svg></svg><script>"<!--"</script> shown',
        "<div hidden><svg><style></div> shown",
        "<svg><title/><text> shown",
    ],
)
def test_raw_text_swallows_nothing_in_a_long_page(markup, tags):
    assert "shown" in seen("<br>" * tags + markup).split()


def test_past_the_budget_all_text_and_links_count():
    shared = Budget()
    read_html("<b></b>" * budget.MAX_TAGS, shared)
    markup = '<style>a{b:c}</style>one<P hidden>t<x y=">">w<!-- > -->&#111;<A HREF="a&amp;b">'
    page = read_html(markup, shared)
    assert (page.text.split(), page.links) == (["one", "two"], ["a&b"])


@settings(max_examples=200)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join), st.sampled_from([0, 9, 999]))
def test_any_markup_is_read_on_any_budget(markup, steps):
    little = Budget()
    little.tags = little.steps = steps
    assert read_html(f"first {markup}", little).markup == read_html(f"first {markup}").markup


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("Chromium is not installed")
    sources = [pages.page(seed, odd=seed % 2) for seed in range(200)]
    shown = pages.shown_by(browser, sources, tmp_path_factory.mktemp("browser"))
    return list(zip(sources, shown, strict=True))


def test_no_word_that_chromium_shows_is_hidden(rendered, either_way):
    hidden = found = 0
    for source, shown in rendered:
        ours = set(pages.WORD.findall(read_html(source).text))
        assert shown <= ours, source
        unseen = set(pages.WORD.findall(source)) - shown
        hidden, found = hidden + len(unseen), found + len(unseen - ours)
    assert sum(len(shown) for _, shown in rendered) > 600
    assert found > 0.6 * hidden
