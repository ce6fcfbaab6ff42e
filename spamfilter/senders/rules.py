"""The rules: what the owner's lists and past actions say of one message, whatever its words.

Anyone can write any From header, so ham needs a list entry or a verified sender. A rule against a
sender counts only what that sender is known to have done.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from spamfilter.mail.addresses import MAX_SENDERS, all_addresses
from spamfilter.mail.domains import domain_of, registrable
from spamfilter.mail.reading import Reading
from spamfilter.senders import marks, standing
from spamfilter.senders.marks import Mark, keys
from spamfilter.senders.standing import Standing, believed_server, standing_by

Rows = dict[int, Sequence[int]]  # by key
LookUp = Callable[[list[int]], Rows]  # leaves out the rows that count nothing
NOTHING = (0, 0)

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_GTUBE = GTUBE.encode()
MAX_DOMAIN_LABELS = 8  # of a list entry
MAX_REPLIED = 4  # of the Message-IDs that a message answers, the latest
MAX_TAUGHT_BYTES = 24 << 20  # a larger message's identity would take judging past 200 MB
FAMILIAR_LOG_ODDS = -3.0  # where no rule decides
JUNKINGS = 2  # stop a stream; each rescue makes up for as many
MAX_KEPT = 100  # good lessons of a mailing, past which junking it is taken for a slip
MIN_ADDRESSED = 5  # good messages to a domain, which make it the owner's


class Owner(NamedTuple):
    """The person or the site whose mail is judged."""

    user: str
    scopes: tuple[str, ...]  # of their marks, the most personal first
    servers: frozenset[str]  # whose checks are believed
    domains: frozenset[str]  # of the user's name and of those servers


@lru_cache(1024)
def owner_of(user: str, scopes: tuple[str, ...], authserv_id: str) -> Owner:
    """Return the owner who believes the servers that `authserv_id` names."""
    user, servers = user.lower(), frozenset(authserv_id.lower().split())
    return Owner(user, scopes, servers, frozenset(map(domain_of, (user, *servers))))


class Ruling(NamedTuple):
    """All that is concluded about a message's sender."""

    standing: Standing
    rule: str | None = None
    verdict: str | None = None  # the rule's
    log_odds: float = 0.0  # evidence to add, where no rule decides


def rule_on(
    raws: Sequence[bytes],
    readings: Sequence[Reading],
    verdicts: Sequence[str | None],
    owner: Owner,
    look_up: LookUp,
) -> list[Ruling]:
    """Rule on each message, given the model's verdict. With None, lessons decide nothing.

    Most senders have no marks, so one look-up for the whole batch finds those that need a Case.
    """
    screened = []
    wanted = []
    for reading, verdict in zip(readings, verdicts, strict=True):
        found = standing_by(believed_server(reading, owner.servers), reading)
        about_sender = _sender_keys(reading, found, owner.scopes)
        about_message = keys((marks.MAYBE["ham"],), marks.hint_of(reading), owner.scopes)
        screened.append((reading, verdict, found, about_sender, about_message))
        wanted += about_sender
        wanted += about_message
    marked = look_up(wanted)

    rulings = []
    for raw, (reading, verdict, found, about_sender, about_message) in zip(
        raws, screened, strict=True
    ):
        if _is_test(raw, reading):
            rulings.append(Ruling(found, "gtube", "spam"))
        elif (
            found is standing.FAILS_DMARC
            or not marked.keys().isdisjoint(about_sender)
            or any(_is_disputed(verdict, marked[key]) for key in about_message if key in marked)
        ):
            rows = {key: marked.get(key, NOTHING) for key in about_sender + about_message}
            rulings.append(Case(raw, reading, found, owner, rows, look_up).ruling(verdict))
        else:
            rulings.append(Ruling(found))
    return rulings


class Case:
    """One message before the rules. It looks up whatever `rows` it needs beyond the first."""

    def __init__(
        self,
        raw: bytes,
        reading: Reading,
        found: Standing,
        owner: Owner,
        rows: Rows,
        look_up: LookUp,
    ) -> None:
        self._raw, self._reading, self._standing = raw, reading, found
        self._owner, self._rows, self._look_up = owner, rows, look_up
        self._sender = reading.senders[0] if len(reading.senders) == 1 else ""

    def ruling(self, verdict: str | None) -> Ruling:
        """Apply the first rule that fits."""
        if self._standing is standing.UNSIGNED and self._is_always_signed():
            self._standing = standing.UNUSUALLY_UNSIGNED
        if listed := self._listed():
            return listed
        if verdict and self._is_forged():
            return Ruling(self._standing, "forged-sender", "spam")
        remembered = self._remembered(verdict)
        return (verdict and self._taught(remembered, verdict)) or remembered

    def _listed(self) -> Ruling | None:
        """A user's entry outranks the site's, and then the narrower entry wins."""
        entries = [entry for sender in _claimed_by(self._reading) for entry in _entries(sender)]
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
        domains = [*map(domain_of, self._reading.senders)]
        is_own = any(map(self._is_own, domains))
        should_pass = is_own or any(self._total(marks.VERIFIED, each) for each in domains)
        return should_pass and not self._is_excused(narrowly=is_own)

    def _is_excused(self, narrowly: bool) -> bool:
        """Whether good mail has come this way. A mail service relays for forgers too."""
        server = believed_server(self._reading, self._owner.servers)
        routes = marks.routes_of(self._reading, server)
        if narrowly:
            routes = [marks.narrowed(route, self._reading) for route in routes]
        return any(self._total(marks.EXCUSED, route) for route in routes)

    def _remembered(self, verdict: str | None) -> Ruling:
        """Weigh what the owner has done with this sender. A user's deeds outrank the site's."""
        for scope in self._owner.scopes:
            if self._is_correspondent(scope):
                return self._known("ham")
            if verdict and self._count(marks.CORRECTED, self._sender, scope):
                if self._is_unwanted(scope):
                    return Ruling(self._standing, "junked-sender", "spam")
                if self._is_rescued(marks.stream_of(self._reading), scope):
                    return self._known("ham")
                if verdict == "spam" and self._is_rescued(marks.source_of(self._reading), scope):
                    return self._known("unsure")
            if self._is_reply(scope):
                # Archives give Message-IDs away, but a bounce seldom has any other proof.
                if verdict == "spam" and self._reading.is_automatic and not self._reading.is_bulk:
                    return Ruling(self._standing, "known-sender", "unsure")
                return self._familiar()
        return Ruling(self._standing)

    def _known(self, verdict: str) -> Ruling:
        if self._standing.name == "verified":
            return Ruling(self._standing, "known-sender", verdict)
        return self._familiar()

    def _familiar(self) -> Ruling:
        is_credible = self._is_credible(self._sender)
        return Ruling(self._standing, log_odds=FAMILIAR_LOG_ODDS if is_credible else 0.0)

    def _taught(self, remembered: Ruling, verdict: str) -> Ruling | None:
        """A message's own label outranks its sender's record."""
        verdict = remembered.verdict or verdict
        hint = marks.hint_of(self._reading)
        others = [label for label in marks.MAYBE if label != verdict or remembered.log_odds]
        if not any(self._total(marks.MAYBE[label], hint) for label in others):
            return None
        if len(self._raw) > MAX_TAUGHT_BYTES:
            return None
        is_suspect = self._standing.name == "suspect"
        if "ham" in others and is_suspect and not self._is_excused(narrowly=True):
            others.remove("ham")  # a forged copy has the same identity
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
        if not self._sender:
            return False
        # Spam likes to come from its own recipient.
        personal = self._owner.scopes[:-1] or self._owner.scopes  # colleagues are not this user
        has_sent = any(self._count(marks.OWN, self._sender, scope) for scope in personal)
        if has_sent or self._sender == self._owner.user:
            return False
        return entry == self._sender or not self._is_to_itself()

    def _is_to_itself(self) -> bool:
        return self._sender in all_addresses([self._reading.recipients])

    def _is_correspondent(self, scope: str) -> bool:
        if not self._count(marks.WRITTEN_TO, self._sender, scope):
            return False
        return self._standing.name == "verified" or not self._is_to_itself()

    def _is_reply(self, scope: str) -> bool:
        replied = self._reading.replied[-MAX_REPLIED:]
        return any(self._count(marks.SENT, message_id, scope) for message_id in replied)

    def _is_rescued(self, clue: str, scope: str) -> bool:
        return self._count(marks.RESCUED, clue, scope) > self._junkings(clue, scope)

    def _is_unwanted(self, scope: str) -> bool:
        stream = marks.stream_of(self._reading)
        junkings = self._junkings(stream, scope)
        if junkings < JUNKINGS * (1 + self._count(marks.RESCUED, stream, scope)):
            return False
        most_kept = MAX_KEPT if marks.is_mailing(self._reading) else junkings
        return self._total(marks.KEPT, stream) <= most_kept

    def _junkings(self, clue: str, scope: str) -> int:
        clues = (f"{server} {clue}" for server in self._owner.servers)
        return sum(self._count(marks.JUNKED, each, scope) for each in clues)

    def _is_always_signed(self) -> bool:
        domain = domain_of(self._sender)
        return self._total(marks.SIGNED, domain) > 0 and not self._total(marks.UNSIGNED, domain)

    def _is_own(self, domain: str) -> bool:
        return (
            domain in self._owner.domains
            or self._total(marks.OWN, f"@{domain}") > 0
            or self._total(marks.ADDRESSED, domain) >= MIN_ADDRESSED
        )

    def _total(self, mark: Mark, clue: str) -> int:
        return sum([self._count(mark, clue, scope) for scope in self._owner.scopes])

    def _count(self, mark: Mark, clue: str, scope: str) -> int:
        wanted = _key(mark, clue, scope)
        if wanted not in self._rows:
            self._rows[wanted] = self._look_up([wanted]).get(wanted, NOTHING)
        return self._rows[wanted][mark.column]


def _is_disputed(verdict: str | None, row: Sequence[int]) -> bool:
    """Whether a message may have been taught with another label than the model gives it."""
    return any(row[mark.column] for label, mark in marks.MAYBE.items() if label != verdict)


def _is_test(raw: bytes, reading: Reading) -> bool:
    # Finding one byte is far quicker than finding a string, and most of a message has no star.
    star = raw.find(b"*")
    in_raw = star >= 0 and raw.find(_GTUBE, max(0, star - len(GTUBE))) >= 0
    return in_raw or GTUBE in reading.text


def _sender_keys(reading: Reading, found: Standing, scopes: tuple[str, ...]) -> list[int]:
    """Return the keys of which one at least is marked, if any mark bears on a message's sender."""
    wanted: list[int] = []
    for sender in _claimed_by(reading):
        wanted += _address_keys(sender, scopes)
        wanted += _host_keys(sender.rpartition("@")[2], found, scopes)
    for message_id in reading.replied[-MAX_REPLIED:]:
        wanted += keys((marks.SENT,), message_id, scopes)
    return wanted


@lru_cache(1024)
def _address_keys(sender: str, scopes: tuple[str, ...]) -> Sequence[int]:
    return keys((marks.BLOCKED, marks.OWN, marks.CORRECTED), sender, scopes)


@lru_cache(1024)
def _host_keys(host: str, found: Standing, scopes: tuple[str, ...]) -> Sequence[int]:
    wanted: list[int] = []
    for entry in _domain_entries(host):
        wanted += _entry_keys(entry, scopes)
    if found is standing.UNSIGNED:
        wanted += keys((marks.SIGNED,), registrable(host), scopes)
    return wanted


@lru_cache(1024)
def _entry_keys(entry: str, scopes: tuple[str, ...]) -> Sequence[int]:
    return keys((marks.BLOCKED,), entry, scopes)


def _claimed_by(reading: Reading) -> list[str]:
    """Return the From addresses. A client shows those in the name, if there is nothing else."""
    return reading.senders or all_addresses([reading.name])[:MAX_SENDERS]


def _entries(sender: str) -> list[str]:
    """Return the list entries that would match an address, the narrowest first."""
    return [sender, *_domain_entries(sender.rpartition("@")[2])]


def _domain_entries(host: str) -> list[str]:
    labels = host.split(".")[-MAX_DOMAIN_LABELS:]
    return ["@" + ".".join(labels[start:]) for start in range(len(labels))]


@lru_cache(4096)
def _key(mark: Mark, clue: str, scope: str) -> int:
    return marks.key(mark, scope, marks.digest(clue))
