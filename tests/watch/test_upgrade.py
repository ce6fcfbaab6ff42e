"""A mailbox as release 0.1.0 recorded it: by fingerprints alone, and with no landmark but Junk."""

import pytest

from spamfilter import SpamFilter
from spamfilter.watch.fingerprints import fingerprint
from spamfilter.watch.maildir import Maildir
from spamfilter.watched import Landmarks, Record
from tests.watch.harness import DAY, connect, variant
from tests.watch.owners import SEEN

OUTSIDE, IN_JUNK = Record(copies=1), Record(in_junk=True, copies=1)


def record_as_released(watch, records):
    def copies(mailbox):
        return {
            (folder.name, name): fingerprint(raw)
            for folder in mailbox.folders()
            for name, raw in mailbox.read(folder.name, list(mailbox.listing(folder.name)))
        }

    owner = watch.owner
    if "://" in owner.location:
        with connect(owner) as mailbox:
            junk, found = "Junk", copies(mailbox)
    else:
        junk, found = ".Junk", copies(Maildir(owner.location, pytest.fail))
    with SpamFilter(watch.db) as spam_filter:
        memory = spam_filter.mailbox_memory(owner.location)
        with memory.claim():
            memory.save(Landmarks(junk), found, {fingerprint(raw): r for raw, r in records.items()})


@pytest.mark.parametrize("kind", ["maildir", "imap"])
def test_it_carries_on(owner, unstarted, spam, ham, later):
    small = b"Message-ID: <a@example.org>\n\nlunch\n"
    cases = {
        "old unread spam": (variant(spam, 1), "INBOX", [], OUTSIDE),
        "filed": (variant(small, 2), "Junk", [], IN_JUNK),
        "taken out of Junk long ago": (variant(small, 3), "Lists", [], IN_JUNK),
        "in an own folder": (variant(small, 4), "Lists", [SEEN], OUTSIDE),
        "forgotten": (variant(small, 5), "Archive", [SEEN], OUTSIDE._replace(inferred="ham")),
        "rescued meanwhile": (variant(spam, 6) + b"large\n" * 50_000, "Junk", [], IN_JUNK),
        "junked afterwards": (variant(ham, 7), "INBOX", [], OUTSIDE),
    }
    for raw, folder, flags, _ in cases.values():
        owner.deliver(raw, folder, flags)
    record_as_released(unstarted, {raw: record for raw, _, _, record in cases.values()})
    mail = {name: case[0] for name, case in cases.items()}
    owner.deliver(new := variant(spam, 8).replace(b"vip@", b"other@"))
    unstarted(dry_run=True)
    owner.move(mail["rescued meanwhile"], "Junk", "INBOX")
    with SpamFilter(unstarted.db) as spam_filter:
        spam_filter.block(["other@fast-profit.example.net"])  # whatever the rescue teaches
    unstarted()
    owner.move(mail["junked afterwards"], "INBOX", "Junk")
    for _ in range(2):
        unstarted()
        later(30 * DAY)

    assert {name: lesson for name, raw in mail.items() if (lesson := unstarted.lesson(raw))} == {
        "in an own folder": "ham by watch: first run",
        "rescued meanwhile": "ham by watch: move",
        "junked afterwards": "spam by watch: move",
    }
    assert owner.folders_of(mail["old unread spam"]) == ["INBOX"]
    assert owner.folders_of(new) == ["Junk"]
