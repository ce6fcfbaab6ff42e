"""The ways in which CSS hides text, and what may undo each.

There is no cascade. Only a plainly valid declaration hides, and any other that could apply shows
the text again, whatever its order or specificity. CSS is searched as text, which is much quicker
than to parse it. It is first made tidy: see `tidy_style`.
"""

import re
from functools import cached_property, lru_cache

MAX_STYLE_CHARS = 2000  # of one attribute or rule; a longer one may show anything
MAX_SHEET_CHARS = 50_000  # of a page's sheets together; likewise
MAX_HIDING_SELECTORS = 20  # each costs a search of the page; later ones hide nothing

_END = r" *+(?:!important *+)?(?![^;])"
_UNREADABLE = ";all:unknown"


class Declarations:
    """A search for declarations that begin with any of some patterns, or that may set anything."""

    def __init__(self, *starts: str) -> None:
        self._starts = (*starts, "all *+:", "animation(?:-name)? *+:", r"[\w-]*+\\")

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Compiled on first use, as one message needs few of them."""
        return re.compile(rf"; *+(?:-webkit-)?+(?:{'|'.join(self._starts)})")


class Way:
    """A way to hide text: the values that it needs, by property, and what else may undo it."""

    def __init__(self, needs: dict[str, str], *unless: str, anywhere: tuple[str, ...] = ()) -> None:
        self.needs = [rf"; *+(?:{name}) *+: *+(?:{value}){_END}" for name, value in needs.items()]
        other_values = [_other_than(name, value) for name, value in needs.items()]
        self.undone_by = Declarations(*other_values, *unless)  # of the same element
        self.undone_anywhere_by = Declarations(*anywhere) if anywhere else None  # of any element


def _other_than(name: str, value: str) -> str:
    return rf"(?:{name}) *+:(?! *+(?:{value}){_END})"


_ZERO = r"0(?:\.0++)?(?:px|pt|r?em)?"
_PALE = r"white|#[ef]{3}|#(?:[ef][0-9a-f]){3}|rgb\((?:2[2-5][0-9], ?){2}2[2-5][0-9]\)"
_INKED = "text-(?:shadow|stroke|fill)|background-clip|mix-blend"
_SCALED = "zoom|transform|scale"
_PUSHED = r"translate|inset|(?:margin|text-indent)[\w -]*+:[^;]*?(?:-|[0-9]{3}|[0-9]{2}[^p.]|\()"
_NO_BOX = _other_than("display", "none|block|inline[a-z-]*|table[a-z-]*|flex")

REMOVED = Way({"display": "none"})
FADED = Way({"opacity": r"0(?:\.0++|\.00[0-9]++)?"}, _NO_BOX)
INVISIBLE = Way(
    {"visibility": "hidden|collapse"}, anywhere=(_other_than("visibility", "hidden|collapse"),)
)
CLIPPED = Way(
    {"height|max-height": _ZERO, "overflow": "hidden"},
    r"(?:padding|min-height)[\w -]*+:[^;]*?[1-9]|overflow-y|flex",
    _other_than("display", "none|block|inline-block"),
    anywhere=(_other_than("position", "relative|static"),),
)
OFF_PAGE = Way(
    {"left|top": "-(?:999|[1-9][0-9]{3,8})px", "position": "absolute|fixed|relative"},
    _NO_BOX,
    anywhere=(_SCALED, _PUSHED, "(?:left|top) *+:(?! *+-)|right|bottom"),
)
TINY = Way({"font-size": rf"{_ZERO}|[01](?:\.[0-9]++)?px|1pt"}, "font *+:", anywhere=(_SCALED,))
CLEAR = Way({"color": r"transparent|rgba\((?:[0-9]++, ?){3}0\)"}, anywhere=(_INKED,))
PALE = Way({"color": _PALE}, anywhere=(_INKED, _SCALED))  # hides only on the same colour

# These may put text on something other than the background colour of its ancestors.
_MOVED = f"background-image|box-shadow|position|float|(?:max-)?height|display|{_PUSHED}"
_ASTRAY = Declarations(_MOVED)
RECOLOURED = Declarations(_MOVED, "color *+:|background")

# Few styles are worth reading, and to overlook one only shows more text. This finds each colon and
# looks back for the name, which is twice as quick as to search for the names.
MAY_HIDE = re.compile(
    r""":(?<=[yetrp]:)(?:
        (?<=display:) \s*+ (none|/)
      | (?<=opacity:) \s*+ (0)
      | (?<=visibility:) \s*+ ([hc])
      | (?<=height:)(?<!line-height:) \s*+ (0)
      | \s*+ (-[0-9]{3})
      | (?<=font-size:) \s*+ ([01])(?![0-9])
      | (?<=color:)(?<!-color:) \s*+ (?: (transparent|rgba) | (white|\#[ef]|rgb\(2) )
    )|:(?<=\s:)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_WAY_BY_GROUP = (REMOVED, FADED, INVISIBLE, CLIPPED, OFF_PAGE, TINY, CLEAR, PALE)

# Comments, strings, escapes and addresses, which may hold anything.
_LITERAL = re.compile(
    r"""/\*.*?(?:\*/|\Z)|\\.|"(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?"""
    r"""|\((?<=(?i:url)\()(?!\s*+["'])(?:[^)\\]++|\\.)*+""",
    re.DOTALL,
)
_STAND_INS = {"/": " ", "\\": "\\", '"': '"', "'": '"', "(": "("}
# A bracket that is left open keeps a semicolon or a brace from ending anything.
_OPEN_BRACKET = re.compile(r"\([^();{}]*+(?:\([^();{}]*+\)[^();{}]*+)*+(?!\))|\[[^\[\];{}]*+(?!])")
_BRACKETED = re.compile(r"\([^()]*+\)|\[[^\[\]]*+]")
_PLAIN_SELECTOR = re.compile(r"(?:[a-z][a-z0-9]*+)?(?:[.#][a-z_][\w-]*+)?(?<=.)", re.I | re.ASCII)


def _simplified(css: str) -> str:
    css = _LITERAL.sub(lambda found: _STAND_INS[found[0][0]], css)
    return css.replace("\n", " ").replace("\t", " ").replace("\r", " ").replace("\f", " ")


def tidy_style(css: str) -> str:
    """Return declarations in lower case on one line, each after a `;`, with literals emptied."""
    return _tidy_style(css) if len(css) <= MAX_STYLE_CHARS else _UNREADABLE


@lru_cache(1024)
def _tidy_style(css: str) -> str:
    return ";" + _simplified(css).lower().replace(" :", ":")


@lru_cache(1024)
def ways_in(style: str) -> list[Way]:
    """Return the ways in which a tidy style hides text, unless another style shows it."""
    if "{" in style or "}" in style or _OPEN_BRACKET.search(style):
        return []
    groups = sorted({found.lastindex for found in MAY_HIDE.finditer(style) if found.lastindex})
    return [
        way
        for way in (_WAY_BY_GROUP[group - 1] for group in groups)
        if all(re.search(need, style) for need in way.needs)
        and not way.undone_by.pattern.search(style)
    ]


@lru_cache(1024)
def is_astray(style: str) -> bool:
    """Say whether a tidy style may put text on something other than its background colour."""
    return _ASTRAY.pattern.search(style) is not None


@lru_cache(1024)
def shades(name: str, style: str) -> set[tuple[int, ...] | None]:
    """Return the pale colours that a tidy style gives a property, and None for any other value."""
    values = re.findall(rf"; *+{name} *+:([^;!]*+)", style)
    return {_shade(value) for value in map(str.strip, values) if value != "transparent"}


def _shade(value: str) -> tuple[int, ...] | None:
    if not re.fullmatch(_PALE, value):
        return None
    if value.startswith("rgb"):
        levels = [int(level) for level in value[4:-1].split(",")]
    else:
        digits = "fff" if value == "white" else value[1:]
        levels = [*bytes.fromhex(digits if len(digits) == 6 else "".join(2 * d for d in digits))]
    return tuple(round(level / 8) for level in levels)  # the eye tells no finer steps apart


class Sheets:
    """A page's style sheets, each with whether it surely applies."""

    def __init__(self, sheets: tuple[tuple[str, bool], ...]) -> None:
        self._sheets = [(_simplified(css), is_sure) for css, is_sure in sheets]
        self._subjects: dict[Declarations, set[str]] = {}

    @cached_property
    def hiding(self) -> list[tuple[str, str]]:
        """The first selectors whose rules surely hide, each with its tidy style."""
        found = []
        for css, is_sure in self._sheets:
            if is_sure and MAY_HIDE.search(css):
                found += _hiding_rules(css)
        return found[:MAX_HIDING_SELECTORS]

    @cached_property
    def text(self) -> str:
        """All the rules, made tidy."""
        text = "}".join(css for css, _ in self._sheets).lower()
        return text.replace("{", "{;").replace("}", ";};")

    def subjects(self, wanted: Declarations) -> set[str]:
        """Return each "tag", ".class", "#id" or "*" that a rule may give such a declaration."""
        if wanted not in self._subjects:
            found = set()
            for rule in filter(wanted.pattern.search, self.text.split("}")):
                before = rule.rpartition("{")[0]
                is_beside_nested_rule = not before or wanted.pattern.search(before)
                found.update(["*"] if is_beside_nested_rule else _subjects(before))
            self._subjects[wanted] = found
        return self._subjects[wanted]


_recent_sheets = lru_cache(16)(Sheets)  # senders repeat them


def read_sheets(sheets: list[tuple[str, bool]]) -> Sheets:
    """Take each sheet's source, with whether it surely applies."""
    if sum(len(css) for css, _ in sheets) > MAX_SHEET_CHARS:
        sheets = [(f"*{{{_UNREADABLE}}}", False)]
    return _recent_sheets(tuple(sheets))


def _hiding_rules(css: str) -> list[tuple[str, str]]:
    css = css.replace("<!--", " ")
    found = []
    depth = 0
    for rule in css.split("}"):
        if depth == 0 and MAY_HIDE.search(rule):
            prelude, _, block = rule.partition("{")
            selectors = [selector.strip() for selector in prelude.split(",")]
            style = tidy_style(block)
            if all(map(_PLAIN_SELECTOR.fullmatch, selectors)) and {*ways_in(style)} - {PALE}:
                found += [(selector, style) for selector in selectors]
        depth += rule.count("{") - 1
        if depth < 0:
            break
    return [] if found and _OPEN_BRACKET.search(css) else found


def _subjects(prelude: str) -> list[str]:
    """Return for each selector a tag, class or id that all its elements have, or else "*"."""
    selectors = _BRACKETED.sub(":", prelude.rpartition(";")[2])
    if not frozenset("()[]\\&@|").isdisjoint(selectors):
        return ["*"]
    subjects = []
    for selector in selectors.replace(">", " ").replace("+", " ").replace("~", " ").split(","):
        last = selector.rstrip().rpartition(" ")[2].partition(":")[0]
        subjects.append(last[max(last.rfind("."), last.rfind("#"), 0) :] or "*")
    return subjects
