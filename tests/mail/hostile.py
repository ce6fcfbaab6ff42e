"""HTML that is made to be costly. Each kind is a function of the size, in characters, to fill."""

from itertools import count
from random import Random


def fill(size, unit):
    """Repeat a string up to a size. In each copy, `@` becomes that copy's number."""
    if "@" not in unit:
        return unit * (size // len(unit))
    pieces = []
    for number in count():
        piece = unit.replace("@", f"{number:x}")
        size -= len(piece)
        if size < 0:
            return "".join(pieces)
        pieces.append(piece)
    return None


def halves(first, second):
    return lambda size: fill(size // 2, first) + fill(size // 2, second)


def within(start, unit, end=""):
    return lambda size: start + fill(size, unit) + end


def blocks(start, unit, times, end):
    """Many runs, each small enough to pass for an ordinary page."""
    return lambda size: fill(size, start + fill(len(unit) * times, unit) + end)


def styled(rule, element, sheet=30_000):
    return lambda size: (
        f"<style>{fill(min(size // 2, sheet), rule)}</style>{fill(size // 2, element)}"
    )


HEAVY = "".join(f"<b z={n} {fill(500, 'a@ ')}>" for n in range(16))

CUT_OFF = "</span>x" * 200

KINDS = {
    "heavy formatting, reopened": within(f"<p>{HEAVY}", "<p>x"),
    "much formatting, reopened": within(f"<p>{fill(1800, '<b a=@>')}", "<p>x"),
    "formatting, reopened in cells": blocks(
        f"<table><td><p>{fill(900, '<b a=@>')}", "<p>x", 200, "</table>"
    ),
    "a long style, reopened": within(f'<p><b style="{"font-size:0;" * 2000}">', "<p>x"),
    "a long link, reopened": within(f'<p><a href="{"a" * 30_000}">', "<p>x"),
    "formatting behind false ends": within("<p>" + fill(3000, '<b a=@ c="></b>">'), "<p>x"),
    "formatting cut off by spans": blocks("<span>" * 200 + "<b ", "a@ ", 9000, f">{CUT_OFF}</b>"),
    "blank text under many suspects": within('<b style="font:0">' * 400, " ", "</b>" * 400),
    "searches of many classes": lambda size: (
        f"<style>{fill(20_000, '.a@{opacity:0}')}</style><p class='{fill(size - 20_000, 'a ')}'>"
    ),
    "searches of many attributes": lambda size: (
        f"<style>{fill(20_000, '[z@]{top:0}')}</style><p {fill(size - 20_000, 'a@ ')} hidden></p>"
    ),
    "misnested formatting": lambda size: "<b>" + halves("<ul>", "</b>")(size),
    "misnested formatting, in runs": blocks("<b>" + "<ul>" * 240, "</b>", 240, "</ul>" * 240),
    "scope searches": halves("<span>", "<li></li>"),
    "scope searches, in runs": blocks("<span>" * 240, "</x>", 2000, "</span>" * 240),
    "nested tables": within("", "<table><tr><td>"),
    "text moved out of a table": within("<table>", "x<tr><b>"),
    "nested SVG": within("<svg><style>", "<g>", "</style></svg>"),
    "templates": lambda size: fill(size, "<template>") + fill(size // 10, "</template>") * 11,
    "options": within(
        "<select><selectedcontent></selectedcontent>", "<option selected>x", "</select>"
    ),
    "raw text": within("<svg></svg>", "<xmp><i></xmp>"),
    "empty tags": within("", "<b></b>"),
    "short tags": within("", "<p>"),
    "invented tags": within("", "<x@>"),
    "comments": within("", "<!>"),
    "comment starts": within("", "<!--", "-->"),
    "lone brackets": within("", "< "),
    "one tag's attributes": within("<p ", "a@ ", ">"),
    "the body's attributes": within("", "<body a@>"),
    "quotes": within("<p ", "a='\"<a ", "'>"),
    "unfinished links": within("", "<a ", ">"),
    "links": within("", "<a href=@></a>"),
    "references": within("", "&zwnj;"),
    "broken references": within("", "&a@"),
    "a long number": within("&#", "0", "32;"),
    "NULs": within("", "\0 "),
    "wide characters": within("\U0001f600", "<i>\u200b</i>"),
    "hidden words": within("", "<i hidden>meadow</i>"),
    "nested hiding": within("", '<b style="font-size:0">x'),
    "distinct styles": within("", '<p style="display:none;color:#@;top:@px">x'),
    "long styles": within("", f'<p style="{fill(4000, "top:-@00;")}opacity:0;a:@">x'),
    "colours": within("", '<p style="color:#000@;background:#000@">x'),
    "nested colours": blocks("", '<div style="color:red;background:red">', 200, "</div>" * 200),
    "classes": lambda size: f"<style>p.x{{opacity:0}}</style><p class='x {fill(size, 'c@ ')}'></p>",
    "rules": within("<style>", ".a@{display:none}", "</style>"),
    "sheets": within("", "<style>a{top:@}</style>"),
    "braces": within("<style>", "{(", "</style>"),
    "rules times elements": styled("p{color:#@;opacity:0}", "<p>x"),
    "selectors times elements": styled(f"{fill(900, '.a@,')}p{{opacity:0}}", "<p>x"),
    "ancestors times elements": styled(
        ".a@ div div div{opacity:0}", "<div hidden>" * 200 + "</div>" * 200
    ),
    "long selectors": styled(f"{'a ' * 2000}b@!,p{{opacity:0}}", "<p>x"),
    "long names": styled(f"{'a' * 4000}@ .{'b' * 900}.,p{{opacity:0}}", "<p>x", 2_000_000),
    "spaces in a sheet": styled(
        f"p{' ' * 4000}@.{{a:{'(' * 9}{' ' * 4000}}}", "<p hidden>x", 2_000_000
    ),
}

FRAGMENTS = [
    *"""
    <b> </b> <b@> <a> </a> <i> <font> <nobr> <p> </p> <p>x <div> </div> <ul> <li> <dd> <h1> <span>
    </span> <table> </table> <tr> <td> <caption> <col> <form> </form> <select> <option> <button>
    <svg> </svg> <math> <mi> <desc> <template> </template> <frameset> <body> </body> <html> <br>
    <style> </style> <script> </script> <title> <textarea> <iframe> <plaintext> <!-- --> <![CDATA[
    ]]> <!doctype <? </ < > " ' = / & &# &amp; x @ { } ( ) [ ] , ; : . \\ /* */ url( !important
    p{opacity:0} .a@{display:none} *{color:red;background:red} <!--end--> <wbr>
    """.split(),  # noqa: SIM905
    *(" ", "\0", "\r", "\U0001f600", "<b a=@>", "<p hidden>", "<b ", " a@", " class=a@"),
    *(' style="', '<b style="font-size:0">', "<td bgcolor=red>", "<font color=red>"),
]


def random_page(seed, size):
    """Return a few runs, each of which repeats a few fragments."""
    random = Random(seed)
    runs = ["".join(random.choices(FRAGMENTS, k=random.randint(1, 4))) for _ in range(4)]
    shares = [random.choice([0.0001, 0.001, 0.02, 1]) for _ in runs]
    sizes = [int(size * share / sum(shares)) for share in shares]
    return "".join(fill(length, run) or run for length, run in zip(sizes, runs, strict=True))
