"""Take the text that does not show out of a document."""

from contextlib import suppress

from spamfilter.mail.html.budget import Budget, SpentError
from spamfilter.mail.html.cascade import Cascade
from spamfilter.mail.html.declarations import Declarations
from spamfilter.mail.html.library import Document, Element, Node, Text
from spamfilter.mail.html.looks import ANY, PAGE, Look, inherit
from spamfilter.mail.html.sheets import Sheets
from spamfilter.mail.html.suspects import Suspects

MAX_HIDDEN_CHARS = 4000  # that are returned; a reading keeps fewer


def take_hidden(document: Document, sheets: Sheets, budget: Budget, *, is_standard: bool) -> str:
    """Remove the text that does not show, as far as the budget goes, and return its start."""
    search = _Search(Cascade(sheets, budget, is_standard=is_standard), budget)
    with suppress(SpentError):
        suspects = Suspects(document, sheets, budget)
        for element in suspects.hiders():
            search.judge(element)
        # A column's background lies between its cells and their table, and is not followed.
        blended = list(suspects.blended())
        for element in blended if blended and not document.select_one("col,colgroup") else ():
            search.judge(element)
    # SVG's <use> can draw a copy of anything.
    if not search.hidden or document.select_one("use"):
        return ""
    texts: list[str] = []
    room = MAX_HIDDEN_CHARS
    for node, look in search.hidden.items():
        if room > 0:
            text = node.text
            texts.append(text.lstrip()[:room])
            room -= len(texts[-1]) + len(text) // 50  # blank text takes time too
        if isinstance(node, Text):
            # A letter in its background's colour leaves a gap, and may be meant as one.
            node.data = "" if look.is_void else " "
        elif look.is_removed:
            node.extract()
        elif isinstance(node, Element):
            node.clear()
    return " ".join(texts)


class _Search:
    """Finds hidden nodes. The tree is left as it is, since selectors still look at it."""

    def __init__(self, cascade: Cascade, budget: Budget) -> None:
        self.hidden: dict[Node, Look] = {}
        self._cascade, self._budget = cascade, budget
        self._declarations: dict[Element, Declarations] = {}
        self._looks: dict[Node, Look] = {}
        self._done: set[Element] = set()

    def judge(self, suspect: Element) -> None:
        """Go down from an element for as long as text stays hidden."""
        if suspect in self._done:
            return
        look = self._inherit(ANY, suspect)
        pending: list[tuple[Node, Look]] = [
            (suspect, look if look.hides_text else self._look_of(suspect))
        ]
        while pending:
            node, look = pending.pop()
            if isinstance(node, Text):
                self.hidden[node] = look
            elif isinstance(node, Element) and node not in self._done and look.hides_text:
                self._done.add(node)
                if look.is_gone:
                    self.hidden[node] = look
                    continue
                children = list(node)
                self._budget.spend(2 * len(children))
                pending += [
                    (child, self._inherit(look, child) if isinstance(child, Element) else look)
                    for child in reversed(children)
                ]

    def _look_of(self, element: Element) -> Look:
        line = []
        node: Node | None = element
        while isinstance(node, Element) and node not in self._looks:
            line.append(node)
            node = node.parent
        look = self._looks[node] if isinstance(node, Element) else PAGE
        for each in reversed(line):
            look = self._looks[each] = self._inherit(look, each)
        return look

    def _inherit(self, parent: Look, element: Element) -> Look:
        self._budget.spend(3)
        if element not in self._declarations:
            self._declarations[element] = self._cascade.declarations(element)
        return inherit(parent, element.tag, self._declarations[element])
