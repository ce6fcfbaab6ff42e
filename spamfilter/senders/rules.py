"""Rules that overrule the evidence: the test string, known senders, and what was taught outright.

Nothing is looked up on the network. A sender is only what the From header claims, so an exemption
is refused where the message itself casts doubt on that.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from spamfilter.mail.reading import Reading
from spamfilter.senders.marks import Mark, digest, key

if TYPE_CHECKING:
    from spamfilter.senders.origin import Origin

Row = Sequence[int]
LookUp = Callable[[list[int]], Sequence[Row]]
Ruling = tuple[str, str]  # a rule's name, and its verdict

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
MAX_DOMAIN_LABELS = 8
MIN_JUNKINGS = 2  # of one sender, before the next is junked
JUNKINGS_PER_RESCUE = 2  # a rescue makes up for this many
HAM_PER_JUNKING = 10  # a junking makes up for this many good lessons from the same sender

_GTUBE = GTUBE.encode()


def sender_of(reading: Reading) -> str:
    """Return the address that a reading is from, or ""."""
    return reading.senders[0] if len(reading.senders) == 1 else ""


def hint_of(reading: Reading) -> int:
    """Return the digest for a message's HINT."""
    return digest(f"{reading.message_id} {reading.date}")


@lru_cache(1024)
def _about(sender: str, scopes: tuple[str, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the digests of an address and its domains, the most exact first, and their keys."""
    labels = sender.partition("@")[2].split(".")[-MAX_DOMAIN_LABELS:]
    domains = [f"@{'.'.join(labels[start:])}" for start in range(len(labels))]
    entries = tuple(map(digest, [sender, *domains]))
    clues = [(Mark.CONTACT, entries[0]), (Mark.CORRECTED, entries[0])]
    clues += [(Mark.LISTED, entry) for entry in entries]
    return entries, tuple([key(mark, scope, clue) for scope in scopes for mark, clue in clues])


class Case:
    """One message before the rules. `scopes` are those of its reader, the most personal first."""

    def __init__(self, raw: bytes, reading: Reading, scopes: tuple[str, ...]) -> None:
        self._raw, self._scopes = raw, scopes
        self.is_test = _GTUBE in raw or GTUBE in reading.text
        self._sender = sender_of(reading)
        self._entries, keys = _about(self._sender, scopes)
        self._address, self._hint = self._entries[0], hint_of(reading)
        self._replied = list(map(digest, reading.replied))
        self.keys = list(keys)  # if all of these count zero, no rule applies
        for scope in scopes:
            self.keys.append(key(Mark.HINT, scope, self._hint))
            for each in self._replied:
                self.keys.append(key(Mark.SENT, scope, each))

    def ruling(
        self, rows: Sequence[Row], look_up: LookUp, user: str | None, verdict: str | None
    ) -> Ruling | None:
        """Return the first rule that applies, given the `rows` of `keys`.

        `verdict` is the model's. Where it is None, lessons decide nothing.
        """
        self._rows, self._look_up, self._user = (
            dict(zip(self.keys, rows, strict=True)),
            look_up,
            user,
        )
        if self.is_test:
            return "gtube", "spam"
        if ruling := self._listed():
            return ruling
        for scope in self._scopes:
            ruling = ruling or self._known(scope) or self._remembered(scope, verdict)
        return (self._taught(ruling[1] if ruling else verdict) if verdict else None) or ruling

    def _listed(self) -> Ruling | None:
        for scope in self._scopes:
            for entry in self._entries:
                blocked, allowed = self._row(Mark.LISTED, scope, entry)
                if blocked:
                    return "blocked-sender", "spam"
                if allowed and self._may_be_exempt(is_named=entry == self._address):
                    return "allowed-sender", "ham"
        return None

    def _taught(self, verdict: str) -> Ruling | None:
        """The message's own label outranks its sender. An identity is dear, so it is found last."""
        hints = [self._row(Mark.HINT, scope, self._hint) for scope in self._scopes]
        if not any(
            (spam and verdict != "spam") or (ham and verdict != "ham") for spam, ham in hints
        ):
            return None
        from spamfilter.mail.identity import identity

        message = digest(identity(self._raw).hex())
        rows = self._look_up([key(Mark.TAUGHT, scope, message) for scope in self._scopes])
        label = next(("ham" if ham else "spam" for spam, ham in rows if spam or ham), verdict)
        return None if label == verdict else ("taught", label)

    def _known(self, scope: str) -> Ruling | None:
        own, written = self._row(Mark.CONTACT, scope, self._address)
        if written and not own and self._may_be_exempt():
            return "correspondent", "ham"
        is_reply = any(any(self._row(Mark.SENT, scope, each)) for each in self._replied)
        return ("reply", "ham") if is_reply and self._may_be_exempt() else None

    def _remembered(self, scope: str, verdict: str | None) -> Ruling | None:
        junked, rescued = self._row(Mark.CORRECTED, scope, self._address)
        if rescued and junked <= JUNKINGS_PER_RESCUE * rescued:
            is_due = verdict and self._may_be_exempt(is_named=True)
            return ("rescued-sender", "ham") if is_due else None
        if verdict and junked >= MIN_JUNKINGS and not self._is_owner():
            seen = self._look_up([key(Mark.SEEN, each, self._address) for each in self._scopes])
            if junked * HAM_PER_JUNKING >= max(ham for _, ham in seen):
                return "junked-sender", "spam"
        return None

    def _may_be_exempt(self, is_named: bool = False) -> bool:
        """Whether the sender is as it seems, so far as can be told, and is not the owner.

        Spam loves to come from its own recipient, so that is doubted unless the owner named them.
        """
        origin = self._origin
        if not self._sender or self._is_owner() or origin.senders != [self._sender]:
            return False
        return not origin.fails_dmarc and (is_named or self._sender not in origin.recipients)

    def _is_owner(self) -> bool:
        # A user's colleagues are among the site's own addresses, but they are not that user.
        own = (
            self._row(Mark.CONTACT, each, self._address)[0]
            for each in self._scopes[:-1] or self._scopes
        )
        return self._sender == (self._user or "").lower() or any(own)

    def _row(self, mark: Mark, scope: str, clue: int) -> Row:
        return self._rows[key(mark, scope, clue)]

    @cached_property
    def _origin(self) -> "Origin":
        from spamfilter.senders.origin import Origin

        return Origin(self._raw)
