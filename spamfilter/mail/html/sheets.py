"""A page's style sheets, cut into rules. A rule is read in full only if an element needs it.

A rule that only may apply, such as one under @media, can show text but never hides it.
"""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from spamfilter.mail.html.budget import Budget, Memo
from spamfilter.mail.html.declarations import SPACE, is_tangled, simplify
from spamfilter.mail.html.selectors import KEYS
from spamfilter.mail.html.signs import SIGNS, Sign

_FOR_SCREEN = re.compile(r"@media +(?:only +)?(?:screen|all)")
_STATEMENTS = re.compile(r"(?:[\s\x01]*+@(?:import|charset)\b[^;]*+;)*+")
_DISPLAY = re.compile(r"display(?!: ?none)|all\b|\\")
_PLAIN = re.compile(r"[\w\s.#,>*-]++")
_CHEAP = bytes(set(range(256)) - set(b"{};,.#[(/\\\"'>+~*:"))
_NOT_ELEMENTS = ("@font-face", "@page", "@keyframes", "@-webkit-keyframes")


class Rule(NamedTuple):
    """A rule as it is written."""

    prelude: str  # its selectors; an at-rule's may mean any element
    is_sure: bool
    is_ranked: bool  # by its selectors' specificity, unlike a nested rule or one in a layer
    block: str


class Sheets:
    """The rules of a page's sheets, in order."""

    def __init__(self, joined: str) -> None:
        self.rules: list[Rule] = []
        for sheet in joined.split("\0") if joined else ():
            self._read(simplify(sheet[1:]), is_sure=sheet[0] == "+")
        # The selectors that give each sign, as the key of an ancestor and that of the element.
        self.signs: dict[Sign, dict[str, list[str]]] = {}
        for prelude, is_sure, _, block in self.rules:
            if is_sure and (sign := SIGNS[block]) and _PLAIN.fullmatch(prelude):
                for outer, key in KEYS[prelude]:
                    if key == "*" and "*" not in prelude:  # it could not be read
                        continue
                    self.signs.setdefault(sign, {}).setdefault(outer, []).append(key)

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """The rules that may apply to an element with each key, such as `p`, `.note` or `*`."""
        return self._places(range(len(self.rules)))

    @cached_property
    def reviving_places(self) -> dict[str, list[int]]:
        """The same, for the rules that might outrank `display:none` in a `style` attribute."""
        return self._places(
            place
            for place, (_, _, _, block) in enumerate(self.rules)
            if ("!" in block or "\\" in block) and _DISPLAY.search(block.lower())
        )

    def _places(self, wanted: Iterable[int]) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place in wanted:
            for _, key in KEYS[self.rules[place].prelude]:
                places.setdefault(key.lower(), []).append(place)
        return places

    def _read(self, css: str, *, is_sure: bool) -> None:
        is_sure = is_sure and not is_tangled(css) and "@namespace" not in css.lower()
        around = [Rule("@", is_sure, True, "")]
        is_spoiled = False
        for chunk in css.replace("<!--", " ").replace("-->", " ").split("}"):
            *openings, block = chunk.split("{")
            for opening in openings:
                around.append(self._open(around, opening, block, is_spoiled=is_spoiled))
                is_spoiled = False
            is_spoiled = len(around) == 1  # a stray brace spoils the next selector
            if not is_spoiled:
                rule = around.pop()
                if ":" in block and not rule.prelude.startswith(_NOT_ELEMENTS):
                    self.rules.append(rule if rule.block is block else rule._replace(block=block))

    def _open(self, around: list[Rule], opening: str, block: str, *, is_spoiled: bool) -> Rule:
        outer, is_sure, is_ranked, _ = around[-1]
        if ";" in opening:
            before, _, opening = opening.rpartition(";")
            is_spoiled = is_spoiled or not _STATEMENTS.fullmatch(before + ";")
            if len(around) > 1:
                self.rules.append(Rule(outer, False, is_ranked, before))
        prelude = opening.strip(SPACE)
        if outer[:1] != "@":
            is_sure = is_ranked = False
        elif outer.startswith(_NOT_ELEMENTS):  # `animation` already puts an element in doubt
            prelude = outer
        if prelude[:1] == "@" or len(prelude) > 5000:
            prelude = "@" + prelude[1:30].lower()
            is_sure = is_sure and _FOR_SCREEN.fullmatch(prelude) is not None
            is_ranked = is_ranked and prelude.startswith(("@media", "@supports"))
        return Rule(prelude, is_sure and not is_spoiled, is_ranked, block)


def read_sheets(sheets: list[tuple[bool, str]], budget: Budget, unread: str = "") -> Sheets:
    """Read each sheet, given with whether it surely applies. One that is unread may say anything.

    `unread` is HTML that was not searched for sheets.
    """
    parts = []
    skipped = [unread] if unread and re.search("<(?ai:style)", unread) else []
    for is_sure, css in sheets:
        cost = 10 + len(css) // 30
        if cost <= budget.sheet_steps:
            cost += 3 * len(css.encode("ascii", "ignore").translate(None, _CHEAP))
        if cost > budget.sheet_steps:
            skipped.append(css)
        else:
            budget.sheet_steps -= cost
            parts.append(("+" if is_sure else "?") + css.replace("\0", "\ufffd"))
    if skipped:
        is_important = any("!" in css for css in skipped)
        parts.append("?&{all:unset" + "!important" * is_important)
    return _SHEETS["\0".join(parts)]


_SHEETS = Memo(Sheets, 1_000_000)
