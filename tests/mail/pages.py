"""Seeded pages that mix ways to hide text with ways to show it again, and a browser's view."""

import json
import os
import re
import subprocess
from html import unescape
from random import Random

HIDING = """
    display:none; DISPLAY : None; display:/**/none; opacity:0; visibility:hidden; font-size:0;
    font-size:0px; font-size:1px; font:0/0 a; color:transparent; color:rgba(0,0,0,0);
    color:#fff; color:white; color:#000; background:#fff; background-color:rgb(255,255,255);
    background:black; height:0|overflow:hidden; max-height:0|overflow:hidden;
    position:absolute|left:-9999px; position:relative|top:-9999px; color:#fff|background:#FFFFFF
"""
SHOWING = r"""
    display:block; display:inline; display:inline-block; display:table-cell; display:contents;
    display:flex; opacity:1; visibility:visible; font-size:14px; font-size:1400%; font-size:1rem;
    font-size:inherit; font-size:0.9em; font-size:0.01em; font:14px serif; font-size:calc(14px);
    color:red; color:inherit; background:transparent; background:linear-gradient(red,red);
    background-image:linear-gradient(red,red); text-shadow:0 0 1px red; overflow:visible;
    -webkit-text-fill-color:red; min-height:40px; padding-bottom:40px; height:auto; all:initial;
    position:static; position:fixed|left:0|top:900px; margin-left:9999px; zoom:12;
    --a:block|display:var(--a); d\69splay:block; display:nonsense; font-size:0qq; font-size:-1px;
    display:no ne; color:#ffff0; font:0; opacity:0px; display:none !imp; content:'x|display:none|';
    a:(|display:none|); /*|display:none|*/; a:url(|display:none|); -webkit-display:none
"""
TAGS = "div div div p p span span b font a td td tr table ul li h1 center button section mark"
RARE_TAGS = "svg text select option form dialog template caption x-y pre marquee body html dd"
ATTRIBUTES = """
    hidden hidden=until-found bgcolor=white bgcolor=#000000 bgcolor=ffffff bgcolor=fff
    color=white color=#FFFFFF color=black size=3 href=# text=white open
"""
SIMPLE = ".a .b .c .A #i p div span td b * p.a .a.b body tbody"
ODD = ":hover :not(.a) [hidden] :first-child ::first-line :nonsense :is(.a,#i)"
WRAPPERS = [
    "@media print{%s}", "@media screen{%s}", "@media (min-width:1px){%s}", "@layer x{%s}",
    "@supports (color:red){%s}", "div{%s}", "}%s", "a:b;%s", "/*%s*/", "<!--%s-->",
]  # fmt: skip
DOCTYPES = ["", "<!DOCTYPE html>", '<!DOCTYPE HTML PUBLIC "-//W3C//DTD HTML 4.0//EN">']
WORD = re.compile(r"w\d+w")

ANCESTRY = "a " * 2490
LONG = "x " * 1_000_000
NESTED = 500
# Pages with few enough tags to be parsed, in which something is multiplied by something else.
COSTLY = {
    "rules of 2,490 selectors": lambda: (
        f"<style>{''.join(f'{ANCESTRY}b{n} *{{opacity:0}}' for n in range(400))}</style><p>x"
    ),
    "a long option, mirrored": lambda: (
        f"<select>{'<selectedcontent></selectedcontent>' * 100}<option selected>{LONG}</select>"
    ),
    "an option of many tags, mirrored often": lambda: (
        f"<select>{'<selectedcontent></selectedcontent>' * 16}<option selected>{'<br>' * 2400}"
        f"{'<option>' * 2400}</select>"
    ),
    "a long class, reopened": lambda: f'<p><b class="{LONG}">{"<p>x" * 4900}',
    "a long link, reopened": lambda: f'<p><a href="{LONG}">{"<p>x" * 4900}',
    "a long class over pale texts": lambda: (
        f'<style>.a{{color:red}}</style><body bgcolor=white class="{LONG}">'
        + "<font color=white>x</font>" * 2400
    ),
    "a long text in nested hiding": lambda: (
        '<div style="font-size:0;color:transparent">' * NESTED + LONG + "</div>" * NESTED
    ),
    "full styles, all different": lambda: "".join(
        f'<p style="{";top:-999" * 200};color:#fff;background:#fff;font-size:0;a:{n}">x</p>'
        for n in range(1050)
    ),
    "styles of literals": lambda: "".join(
        f'<p style="opacity:0;a:{n}{chr(39) * 1900}">x</p>' for n in range(1050)
    ),
    "a sheet of short rules": lambda: (
        f"<style>{'a,b{all:0}' * 4990}</style><body bgcolor=white>"
        + "".join(f'<p style="{each.replace("|", ";")}">x</p>' for each in HIDING.split(";"))
    ),
    "a sheet of rules that hide": lambda: (
        f"<style>{''.join(f'a{{top:-999{n}}}' for n in range(3000))}</style><p style=opacity:0>x"
    ),
    "searches of a reopened class": lambda: (
        f"<style>{''.join(f'.c{n}{{opacity:0}}' for n in range(20))}</style>"
        f'<p><b class="{"c " * 25_000}">{"<p>x" * 90}'
    ),
    "misnested end tags": lambda: f"<b>{'<ul>' * 2490}{'</b>' * 2490}",
}

# A word shows if some of it is drawn, large enough, unclipped, and unlike what is behind it.
SCRIPT = r"""
const clear = colour => /rgba\(.*, 0\)/.test(colour);
function behind(element, stack) {
  const style = e => e.ownerDocument.defaultView.getComputedStyle(e);
  const page = element.ownerDocument;
  for (let e of [...stack.slice(stack.indexOf(element)), page.body, page.documentElement])
    for (; e; e = /table-(cell|row)/.test(style(e).display) ? e.parentElement : null) {
      if (style(e).backgroundImage != "none") return "image";
      if (!clear(style(e).backgroundColor)) return style(e).backgroundColor;
    }
}
function shows(node, word) {
  const page = node.ownerDocument, styleOf = e => page.defaultView.getComputedStyle(e);
  const style = styleOf(node.parentElement);
  let box = node.parentElement;
  while (styleOf(box).display == "contents") box = box.parentElement;
  if (!box.checkVisibility({opacityProperty: true}) || style.visibility != "visible") return false;
  const range = page.createRange();
  range.setStart(node, word.index);
  range.setEnd(node, word.index + word[0].length);
  const ink = style.textShadow != "none" ? "shadow" : style.webkitTextFillColor;
  return !clear(ink) && [...range.getClientRects()].some(rect => {
    const stack = page.elementsFromPoint(rect.x + rect.width / 2, rect.y + rect.height / 2);
    return rect.height > 3 && rect.width > 6 && stack.includes(box) && behind(box, stack) != ink;
  });
}
const frame = document.querySelector("iframe"), page = frame.contentDocument;
document.querySelector("pre").textContent = JSON.stringify(PAGES.map(source => {
  page.open(); page.write(source); page.close();
  const walker = page.createTreeWalker(page, NodeFilter.SHOW_TEXT), shown = [];
  while (walker.nextNode())
    for (const word of walker.currentNode.data.matchAll(/w\d+w/g))
      if (shows(walker.currentNode, word)) shown.push(word[0]);
  return shown;
}));
"""


def page(seed, odd=1.0):
    """Return a page of numbered words. `odd` scales all that is rare, invalid or misnested."""
    random = Random(seed)
    pick = random.choice

    def happens(chance):
        return random.random() < chance

    def style():
        picks = [
            pick((SHOWING if happens(0.5 * odd) else HIDING).split(";")).strip().replace("|", ";")
            + " !important" * happens(0.15)
            for _ in range(pick([1, 1, 2, 3]))
        ]
        return ";".join(picks)

    def selector():
        text = pick(SIMPLE.split()) + (pick(ODD.split()) if happens(0.15 * odd) else "")
        joints = [" ", " ", ">", ","] + ["+", "~"] * happens(odd)
        return selector() + pick(joints) + text if happens(0.35) else text

    def sheet():
        rules = [f"{selector()}{{{style()}}}" for _ in range(random.randint(1, 4))]
        css = "".join(pick(WRAPPERS) % rule if happens(0.25 * odd) else rule for rule in rules)
        media = pick([" media=print", " type=text/x", " media=all"]) if happens(0.1 * odd) else ""
        return f"<style{media}>{css}</style>"

    parts, opened = [pick(DOCTYPES), "<body>"], []
    for number in range(random.randint(4, 14)):
        tag = pick((RARE_TAGS if happens(0.08 * odd) else TAGS).split())
        attributes = f' style="{style()}"' if happens(0.4) else ""
        attributes += f' class="{pick(["a", "b", "c", "a b"])}"' if happens(0.4) else ""
        attributes += " id=i" * happens(0.1) + f" {pick(ATTRIBUTES.split())}" * happens(0.25)
        parts.append("<table>" * (tag in ("td", "tr") and happens(0.8)) + f"<{tag}{attributes}>")
        opened.append(tag)
        parts.append(f" w{number}w " * happens(0.8))
        while opened and happens(0.45):
            place = random.randrange(len(opened)) if happens(0.3 * odd) else -1
            parts.append(f"</{opened.pop(place)}>")
        parts.append(f" w{number + 100}w " * happens(0.3) + (sheet() if happens(0.1) else ""))
    return "".join(parts)


def shown_by(browser, pages, folder):
    """Return the set of words that the browser shows on each page."""
    data = json.dumps(pages).replace("<", "\\u003c")
    path = folder / "pages.html"
    path.write_text(
        "<!DOCTYPE html><pre></pre><iframe sandbox=allow-same-origin width=900 height=4000>"
        f"</iframe><script>const PAGES = {data};{SCRIPT}</script>",
        encoding="utf-8",
    )
    flags = """
        --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
        --disable-component-update --disable-sync --dump-dom
    """.split()  # noqa: SIM905
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    done = subprocess.run(
        [browser, *flags, path.as_uri()], capture_output=True, text=True, timeout=300, check=True
    )
    answer = re.search("<pre>(.*?)</pre>", done.stdout, re.S)[1]
    return [set(words) for words in json.loads(unescape(answer))]
