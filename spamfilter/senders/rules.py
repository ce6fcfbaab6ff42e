"""The rules: what the owner's lists and past actions say of one message, whatever its words.

A rule in a sender's favour needs a list entry or a verified sender, since anyone can write any
From header. A rule against a sender counts only what that sender is known to have done.
"""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

from spamfilter.mail.addresses import all_addresses
from spamfilter.mail.reading import Reading
from spamfilter.senders import marks, standing
from spamfilter.senders.marks import Mark, digest, key
from spamfilter.senders.standing import Standing, domain_of

LookUp = Callable[[list[int]], list[list[int]]]  # gives the row of each key

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
MAX_DOMAIN_LABELS = 8  # of a list entry
MAX_REPLIED = 4  # of the Message-IDs that a message answers, the latest
FAMILIAR_LOG_ODDS = -3.0  # for a familiar sender who is not verified
JUNKINGS = 2  # stop a stream; each rescue makes up for as many
KEPT_PER_JUNKING = 10  # of bulk mail, which people keep for a while before they tire of it
MIN_ADDRESSED = 5  # good messages to a domain, which make it the owner's

_GTUBE = GTUBE.encode()


class Owner(NamedTuple):
    """The person or the site whose mail is judged."""

    user: str
    scopes: tuple[str, ...]  # of their marks, the most personal first
    servers: Collection[str]  # whose checks are believed


class Ruling(NamedTuple):
    """All that is concluded about a message's sender."""

    standing: Standing
    rule: str | None = None
    verdict: str | None = None  # the rule's
    log_odds: float = 0.0  # evidence to add, where no rule decides


class Case:
    """One message before the rules.

    Counts are fetched for a whole batch at once, by the `keys` of its cases. Those are what every
    message needs. The few that need more look it up for themselves.
    """

    def __init__(self, raw: bytes, reading: Reading, owner: Owner, look_up: LookUp) -> None:
        self._raw, self._reading, self._owner, self._look_up = raw, reading, owner, look_up
        self._server = standing.believed_server(reading, owner.servers)
        self._standing = standing.standing_by(self._server, reading)
        self._stream = marks.stream_of(reading) if len(reading.senders) == 1 else ""
        self._rows: dict[int, list[int]] = {}
        self.keys = self._usual_keys()

    def ruling(self, rows: list[list[int]], verdict: str | None) -> Ruling:
        """Apply the first rule that fits, given the rows of `keys` and the model's verdict.

        Where that is None, lessons decide nothing.
        """
        if _GTUBE in self._raw or GTUBE in self._reading.text:
            return Ruling(self._standing, "gtube", "spam")
        if self._standing is not standing.FAILS_DMARC and not any(map(any, rows)):
            return Ruling(self._standing)
        self._rows = dict(zip(self.keys, rows, strict=True))
        if self._standing is standing.UNSIGNED and self._is_always_signed():
            self._standing = standing.UNUSUALLY_UNSIGNED
        if listed := self._listed():
            return listed
        if verdict and self._is_forged():
            return Ruling(self._standing, "forged-sender", "spam")
        remembered = self._remembered(uses_lessons=verdict is not None)
        return (verdict and self._taught(remembered, verdict)) or remembered

    def _usual_keys(self) -> list[int]:
        reading, scopes = self._reading, self._owner.scopes
        keys: list[int] = []
        for sender in reading.senders:
            keys += _address_keys(sender, scopes)
        clues = [(marks.JUNKED, self._stream), (marks.MAYBE["ham"], marks.hint_of(reading))]
        for message_id in reading.replied[-MAX_REPLIED:]:
            clues.append((marks.SENT, message_id))
        if self._standing is standing.UNSIGNED:
            clues.append((marks.SIGNED, domain_of(reading.senders[0])))
        for mark, clue in clues:
            digested = digest(clue)
            for scope in scopes:
                keys.append(key(mark, scope, digested))
        return keys

    def _listed(self) -> Ruling | None:
        """A user's entry outranks the site's, and then the narrower entry wins."""
        entries = [entry for sender in self._reading.senders for entry in _entries(sender)]
        for scope in self._owner.scopes:
            for entry in entries:
                if self._count(marks.BLOCKED, entry, scope):
                    return Ruling(self._standing, "blocked-sender", "spam")
                if self._count(marks.ALLOWED, entry, scope) and self._is_credible(entry):
                    return Ruling(self._standing, "allowed-sender", "ham")
        return None

    def _is_forged(self) -> bool:
        """Whether it fails DMARC for a domain that should pass, by a route not known to do so."""
        if self._standing is not standing.FAILS_DMARC:
            return False
        domains = map(domain_of, self._reading.senders)
        if not any(self._count(marks.VERIFIED, each) or self._is_own(each) for each in domains):
            return False
        routes = marks.routes_of(self._reading, self._server)
        return not any(self._count(marks.EXCUSED, route) for route in routes)

    def _remembered(self, uses_lessons: bool) -> Ruling:
        """Weigh what the owner has done with this sender. A user's deeds outrank the site's."""
        if not self._stream:
            return Ruling(self._standing)
        for scope in self._owner.scopes:
            if self._is_correspondent(scope):
                return self._familiar()
            if uses_lessons and self._is_unwanted(scope):
                return Ruling(self._standing, "junked-sender", "spam")
            if self._is_reply(scope) or (uses_lessons and self._is_rescued(scope)):
                return self._familiar()
        return Ruling(self._standing)

    def _familiar(self) -> Ruling:
        if self._standing.name == "verified":
            return Ruling(self._standing, "known-sender", "ham")
        is_credible = self._is_credible(self._reading.senders[0])
        return Ruling(self._standing, log_odds=FAMILIAR_LOG_ODDS if is_credible else 0.0)

    def _taught(self, remembered: Ruling, verdict: str) -> Ruling | None:
        """A message's own label outranks its sender's record."""
        verdict = remembered.verdict or verdict
        hint = marks.hint_of(self._reading)
        others = [label for label in marks.MAYBE if label != verdict or remembered.log_odds]
        if not any(self._count(marks.MAYBE[label], hint) for label in others):
            return None
        from spamfilter.mail.identity import identity  # slow to load and to compute

        message = identity(self._raw).hex()
        for scope in self._owner.scopes:
            for label, mark in marks.TAUGHT.items():
                if self._count(mark, message, scope):
                    return Ruling(self._standing, "taught", label) if label in others else None
        return None

    def _is_credible(self, entry: str) -> bool:
        """Whether the sender may pass for who they claim to be, to match an address or @domain."""
        if self._standing.name != "unknown":
            return self._standing.name == "verified"
        if not self._stream:
            return False
        # Spam likes to come from its own recipient.
        [sender] = self._reading.senders
        personal = self._owner.scopes[:-1] or self._owner.scopes  # colleagues are not this user
        if sender == self._owner.user or any(self._count(marks.OWN, sender, s) for s in personal):
            return False
        return entry == sender or not self._is_to_itself()

    def _is_to_itself(self) -> bool:
        return self._reading.senders[0] in all_addresses([self._reading.recipients])

    def _is_correspondent(self, scope: str) -> bool:
        [sender] = self._reading.senders
        if not self._count(marks.WRITTEN_TO, sender, scope):
            return False
        return self._standing.name == "verified" or not self._is_to_itself()

    def _is_reply(self, scope: str) -> bool:
        replied = self._reading.replied[-MAX_REPLIED:]
        return any(self._count(marks.SENT, message_id, scope) for message_id in replied)

    def _is_rescued(self, scope: str) -> bool:
        return self._count(marks.RESCUED, self._stream, scope) > self._junkings(scope)

    def _is_unwanted(self, scope: str) -> bool:
        junkings = self._verified_junkings(scope)
        if junkings < JUNKINGS * (1 + self._count(marks.RESCUED, self._stream, scope)):
            return False
        outweighed = junkings * (KEPT_PER_JUNKING if self._reading.is_bulk else 1)
        return outweighed >= self._count(marks.KEPT, self._stream)

    def _junkings(self, scope: str) -> int:
        """Return the junkings that this message answers for: forgeries are not a verified one's."""
        if self._standing.name == "verified":
            return self._verified_junkings(scope)
        return self._count(marks.JUNKED, self._stream, scope)

    def _verified_junkings(self, scope: str) -> int:
        if not self._count(marks.JUNKED, self._stream, scope):
            return 0
        clues = (f"{server} {self._stream}" for server in self._owner.servers)
        return sum(self._count(marks.JUNKED_VERIFIED, clue, scope) for clue in clues)

    def _is_always_signed(self) -> bool:
        domain = domain_of(self._reading.senders[0])
        return bool(self._count(marks.SIGNED, domain)) and not self._count(marks.UNSIGNED, domain)

    def _is_own(self, domain: str) -> bool:
        return (
            domain in map(domain_of, (self._owner.user, *self._owner.servers))
            or self._count(marks.OWN, f"@{domain}") > 0
            or self._count(marks.ADDRESSED, domain) >= MIN_ADDRESSED
        )

    def _count(self, mark: Mark, clue: str, scope: str | None = None) -> int:
        """Return a mark's count in one scope, or else in all the owner's."""
        digested = digest(clue)
        scopes = self._owner.scopes if scope is None else (scope,)
        keys = [key(mark, each, digested) for each in scopes]
        if missing := [each for each in keys if each not in self._rows]:
            self._rows.update(zip(missing, self._look_up(missing), strict=True))
        return sum(self._rows[each][mark.column] for each in keys)


def _entries(sender: str) -> list[str]:
    """Return the list entries that would match an address, the narrowest first."""
    labels = sender.rpartition("@")[2].split(".")[-MAX_DOMAIN_LABELS:]
    return [sender, *(f"@{'.'.join(labels[start:])}" for start in range(len(labels)))]


@lru_cache(1024)
def _address_keys(sender: str, scopes: tuple[str, ...]) -> Sequence[int]:
    clues = [(marks.OWN, sender), *((marks.BLOCKED, entry) for entry in _entries(sender))]
    return [key(mark, scope, digest(clue)) for mark, clue in clues for scope in scopes]
