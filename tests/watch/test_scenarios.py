"""The policy as an owner meets it. Every test runs on two Maildir layouts and on Dovecot."""

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import SettingsError
from spamfilter.mail.reading import read_message
from spamfilter.watch import tracker
from tests.watch.harness import DAY, redelivered, variant
from tests.watch.owners import DELETED, SEEN

MOVED_SPAM, MOVED_HAM = "spam by watch: move", "ham by watch: move"


@pytest.fixture
def filed(owner, watch, spam):
    owner.deliver(spam)
    watch()
    assert owner.folders_of(spam) == ["Junk"]
    return spam


def test_first_run_learns_junk_and_read_mail_and_moves_nothing(owner, unstarted, spam, capfd):
    owner.create("Archive/2024")
    owner.create("Archive/Spam")
    owner.create("INBOX/Work")
    cases = [
        ("Junk", [], "spam"),
        ("Junk", [SEEN, DELETED], None),
        ("INBOX", [SEEN], "ham"),
        ("INBOX", [], None),
        ("INBOX", [SEEN, DELETED], None),
        ("INBOX", [SEEN, "$Junk"], "spam"),
        ("Archive", [SEEN], "ham"),
        ("Archive/2024", [SEEN], "ham"),
        ("Archive/Spam", [SEEN], None),
        ("Trash", [SEEN], None),
        ("Drafts", [SEEN], None),
        ("Lists", [SEEN], "ham"),
        ("Lists", [], None),
        ("INBOX/Work", [SEEN], "ham"),
        ("Sent", [SEEN], None),
    ]
    for number, (folder, flags, _) in enumerate(cases):
        owner.deliver(variant(spam, number), folder, flags)
    before = owner.contents()
    unstarted()
    unstarted()
    assert owner.contents() == before
    learned = [unstarted.lesson(variant(spam, number)) for number in range(len(cases))]
    assert learned == [label and f"{label} by watch: first run" for _, _, label in cases]
    said = capfd.readouterr().out
    assert said.count("learned 2 spam and 5 ham") == 1
    assert 'Junk is "Junk" (by its name); Trash is "Trash" (by its name)' in said
    for line in ('3 in "INBOX": the Inbox', '2 in "Lists": good mail', '1 in "Sent": sent mail'):
        assert line in said
    assert '1 in "Drafts": teaches nothing' in said


def test_first_run_learns_nothing_from_mail_on_both_sides(owner, unstarted, spam, ham):
    for raw, twin in ((ham, ham), (spam, redelivered(spam))):
        owner.deliver(raw, "Junk")
        owner.deliver(twin, "INBOX", [SEEN])
    unstarted()
    owner.delete(ham, "Junk")
    unstarted()
    assert unstarted.lesson(ham) is unstarted.lesson(spam) is None


def test_new_spam_is_filed_unchanged_and_teaches_nothing(owner, watch, spam, ham, later):
    words = read_message(spam).text.encode().split()
    beginnings = (b"Subject: qqq\n\n%s\n" % b" ".join(words[:n]) for n in range(len(words)))
    with SpamFilter(watch.db) as spam_filter:
        unsure = next(raw for raw in beginnings if spam_filter.classify(raw).verdict == "unsure")
    for raw in (spam, ham, unsure):
        owner.deliver(raw)
    owner.deliver(variant(ham, 1), "INBOX", [DELETED])
    watch()
    later(30 * DAY)
    watch()
    kept = [("INBOX", ham, []), ("INBOX", unsure, []), ("INBOX", variant(ham, 1), [DELETED])]
    assert owner.contents() == sorted([("Junk", spam, []), *kept])
    assert len(watch.entries()) == 60


def test_spam_that_is_read_or_outside_the_inbox_stays(owner, watch, spam):
    owner.deliver(spam, "INBOX", [SEEN])
    owner.deliver(variant(spam, 1), "Lists")
    before = owner.contents()
    watch()
    assert owner.contents() == before


def test_an_undertrained_filter_files_nothing_and_says_why(owner, unstarted, spam, capfd):
    unstarted.db = unstarted.db.with_name("new.db")
    owner.deliver(variant(spam, 1), "Junk")
    unstarted()
    owner.deliver(spam)
    unstarted()
    assert owner.folders_of(spam) == ["INBOX"]
    assert "nothing will be filed yet" in capfd.readouterr().out


@pytest.mark.parametrize("source", ["INBOX", "Lists", "Trash"])
def test_a_move_into_junk_teaches_spam(owner, watch, ham, source):
    # A verdict header is the sender's to write, and says nothing of who moved the message.
    raw = b"X-Spam-Flag: YES\n" + ham
    owner.deliver(raw, source)
    watch()
    owner.move(raw, source, "Junk")
    watch()
    assert watch.lesson(raw) == MOVED_SPAM


def test_a_move_by_copy_and_flag_teaches_only_when_complete(owner, watch, ham):
    owner.deliver(ham)
    watch()
    owner.copy(ham, "INBOX", "Junk")
    watch()
    assert watch.lesson(ham) is None
    owner.flag(ham, "INBOX", DELETED)
    watch()
    assert watch.lesson(ham) == MOVED_SPAM


def test_a_move_can_leave_before_it_arrives(owner, watch, filed):
    owner.delete(filed, "Junk")
    watch()
    owner.deliver(b"X-TUID: abcdefghijkl\n" + filed)
    watch()
    assert watch.lesson(filed) == MOVED_HAM
    assert [folder for folder, _, _ in owner.contents()] == ["INBOX"]


@pytest.mark.parametrize("target", ["INBOX", "Archive", "Lists"])
def test_a_rescue_teaches_ham_and_sticks(owner, watch, filed, target):
    owner.move(filed, "Junk", target)
    watch()
    watch()
    assert watch.lesson(filed) == MOVED_HAM
    assert owner.folders_of(filed) == [target]


def test_a_rescue_by_copy_is_not_filed_again_meanwhile(owner, watch, filed):
    owner.copy(filed, "Junk", "INBOX")
    watch()
    assert (owner.folders_of(filed), watch.lesson(filed)) == (["INBOX", "Junk"], None)
    owner.delete(filed, "Junk")
    watch()
    assert (owner.folders_of(filed), watch.lesson(filed)) == (["INBOX"], MOVED_HAM)


def test_rescued_mail_can_be_junked_again(owner, watch, filed):
    owner.move(filed, "Junk", "INBOX")
    watch()
    owner.move(filed, "INBOX", "Junk")
    watch()
    assert watch.lesson(filed) == MOVED_SPAM


@pytest.mark.parametrize("target", ["Trash", "Drafts"])
def test_leaving_junk_for_elsewhere_and_back_teaches_nothing(owner, watch, filed, target, later):
    owner.flag(filed, "Junk", SEEN)
    owner.move(filed, "Junk", target)
    watch()
    later(30 * DAY)
    watch()
    owner.move(filed, target, "Junk")
    watch()
    assert watch.lesson(filed) is None


def test_a_rescue_can_pass_through_trash(owner, watch, filed):
    owner.move(filed, "Junk", "Trash")
    watch()
    owner.move(filed, "Trash", "INBOX")
    watch()
    assert (owner.folders_of(filed), watch.lesson(filed)) == (["INBOX"], MOVED_HAM)


def test_mail_restored_from_trash_is_not_new(owner, unstarted, spam):
    owner.deliver(spam, "Trash")
    unstarted()
    owner.move(spam, "Trash", "INBOX")
    unstarted()
    assert (owner.folders_of(spam), unstarted.lesson(spam)) == (["INBOX"], None)


def test_delivery_straight_to_junk_teaches_nothing_until_rescued(owner, watch, spam):
    owner.deliver(spam, "Junk", ["$Junk"])
    watch()
    assert watch.lesson(spam) is None
    owner.move(spam, "Junk", "INBOX")
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["INBOX"], MOVED_HAM)


def test_a_second_delivery_is_not_a_move(owner, watch, filed, ham):
    owner.deliver(ham)
    watch()
    owner.delete(filed, "Junk")
    owner.deliver(redelivered(filed))
    owner.delete(ham, "INBOX")
    owner.deliver(redelivered(ham), "Junk")
    watch()
    assert owner.folders_of(redelivered(filed)) == ["Junk"]
    assert watch.lesson(filed) is watch.lesson(ham) is None


def test_identical_copies_are_all_filed(owner, watch, spam):
    owner.deliver(spam)
    owner.deliver(spam)
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["Junk", "Junk"], None)


@pytest.mark.parametrize("ending", ["binned", "expired"])
def test_emptying_junk_is_no_rescue_of_a_copy_elsewhere(owner, watch, filed, ending, later):
    owner.deliver(filed, "Archive")
    watch()
    if ending == "binned":
        owner.move(filed, "Junk", "Trash")
    else:
        later(DAY)
        watch()
        owner.delete(filed, "Junk")
    watch()
    assert watch.lesson(filed) is None


@pytest.mark.parametrize("kind", ["maildir", "imap"])
def test_what_happens_between_filing_and_the_next_full_pass(owner, watch, spam):
    archived = variant(spam, 1)
    owner.deliver(archived, "Archive")
    owner.deliver(archived)
    owner.deliver(spam)
    watch.quick_pass()
    owner.copy(spam, "Junk", "INBOX")
    watch()
    owner.delete(spam, "Junk")
    owner.delete(archived, "Junk")
    watch()
    assert (watch.lesson(spam), watch.lesson(archived)) == (MOVED_HAM, None)


def test_read_mail_is_ham_only_once_kept_for_the_grace_period(owner, watch, ham, later):
    kept, binned, unread = (variant(ham, number) for number in range(3))
    for raw in (kept, binned, unread):
        owner.deliver(raw)
    watch()
    later(30 * DAY)  # unread time does not count
    owner.flag(kept, "INBOX", SEEN)
    owner.flag(binned, "INBOX", SEEN)
    watch()
    later(6 * DAY)
    owner.move(kept, "INBOX", "Archive")
    watch()
    assert len(watch.entries()) == 60
    later(2 * DAY)
    owner.move(binned, "INBOX", "Trash")
    watch()
    assert watch.lesson(kept) == "ham by watch: grace period"
    assert len(watch.entries()) == 61


def test_the_junk_keyword_teaches_spam_unless_contradicted(owner, watch, ham, later):
    owner.deliver(ham, "INBOX", [SEEN])
    owner.deliver(variant(ham, 1), "INBOX", ["$Junk", "$NotJunk"])
    watch()
    owner.flag(ham, "INBOX", "$Junk")
    watch()
    later(30 * DAY)
    watch()
    assert watch.lesson(ham) == "spam by watch: $Junk keyword"
    assert watch.lesson(variant(ham, 1)) is None


def test_train_outranks_inference_and_a_move_outranks_the_first_run(owner, unstarted, spam, ham):
    with SpamFilter(unstarted.db) as spam_filter:
        spam_filter.train(spam, "spam", teacher="train")
    owner.deliver(spam, "INBOX", [SEEN])
    owner.deliver(ham, "INBOX", [SEEN])
    unstarted()
    owner.move(ham, "INBOX", "Junk")
    unstarted()
    assert (unstarted.lesson(spam), unstarted.lesson(ham)) == ("spam by train", MOVED_SPAM)


def test_mail_taught_as_ham_is_never_filed(owner, watch, spam):
    watch.close()
    watch.settings = watch.settings._replace(model="multinomial")  # which one lesson cannot sway
    with SpamFilter(watch.db, "multinomial") as spam_filter:
        spam_filter.train(spam, "ham")
        spam_filter.train_many((variant(spam, number), "spam") for number in range(30))
        assert spam_filter.classify(spam).verdict == "spam"
    owner.deliver(spam)
    watch()
    assert owner.folders_of(spam) == ["INBOX"]


def test_forgotten_lessons_stay_forgotten(owner, unstarted, spam, ham, later):
    rescued = variant(spam, 1)
    owner.deliver(ham, "INBOX", [SEEN])
    owner.deliver(spam, "Junk")
    owner.deliver(rescued, "Junk", [SEEN])
    unstarted()
    owner.move(rescued, "Junk", "INBOX")
    unstarted()
    with SpamFilter(unstarted.db) as spam_filter:
        assert spam_filter.forget_many([ham, spam, rescued]) == 3
    owner.move(ham, "INBOX", "Archive")
    unstarted()
    later(30 * DAY)
    unstarted()
    assert len(unstarted.entries()) == 60
    assert owner.folders_of(rescued) == ["INBOX"]


def test_renumbering_changes_nothing(owner, unstarted, spam, ham):
    owner.deliver(spam)
    owner.deliver(ham, "Junk")
    unstarted()
    unstarted.close()
    before = owner.contents(), unstarted.entries()
    owner.renumber("INBOX")
    owner.renumber("Junk")
    unstarted()
    assert (owner.contents(), unstarted.entries()) == before
    owner.move(ham, "Junk", "INBOX")
    unstarted()
    assert unstarted.lesson(ham) == MOVED_HAM


def test_a_restart_catches_up_and_reads_only_what_is_new(owner, watch, filed, ham, monkeypatch):
    owner.deliver(ham)
    watch()
    watch.close()
    owner.flag(ham, "INBOX", SEEN)
    owner.deliver(variant(filed, 1))
    read, real = set(), tracker.fingerprint
    monkeypatch.setattr(tracker, "fingerprint", lambda raw: read.add(real(raw)) or real(raw))
    watch()
    assert owner.folders_of(variant(filed, 1)) == ["Junk"]
    assert read == {real(variant(filed, 1))}


def test_a_dry_run_changes_nothing(owner, unstarted, spam, ham, capfd):
    def state():
        files = unstarted.db.parent.glob("*.db*")
        return owner.contents(), {file.name: file.read_bytes() for file in files}

    owner.deliver(ham, "INBOX", [SEEN])
    before = state()
    unstarted(dry_run=True)
    assert state() == before
    assert "would learn 0 spam and 1 ham" in capfd.readouterr().out
    unstarted()
    unstarted.close()
    owner.deliver(spam)
    owner.move(ham, "INBOX", "Junk")
    before = state()
    unstarted(dry_run=True)
    assert state() == before
    said = capfd.readouterr().out
    assert "would learn spam (move)" in said
    assert "would move spam to Junk" in said


def test_ambiguous_junk_asks_for_the_setting(owner, unstarted, spam):
    owner.create("Spam")
    with pytest.raises(SettingsError, match=r'"Junk", "Spam".*--junk|"Spam", "Junk".*--junk'):
        unstarted()
    unstarted(junk="spam")
    owner.deliver(spam)
    unstarted()
    assert owner.folders_of(spam) == ["Spam"]


def test_choosing_another_junk_folder_teaches_nothing(owner, watch, filed, ham):
    owner.create("Spam")
    owner.deliver(ham, "Spam")
    watch()
    watch(junk="Spam", ham_folders=("Junk",))
    assert watch.lesson(filed) is watch.lesson(ham) is None


def test_folder_names_in_any_script(owner, unstarted, spam):
    owner.create("迷惑メール")
    owner.create("R&D")
    unstarted(junk="迷惑メール")
    owner.deliver(spam)
    unstarted()
    owner.move(spam, "迷惑メール", "R&D")
    unstarted()
    assert unstarted.lesson(spam) == MOVED_HAM


def test_all_mail_counts_only_for_mail_that_is_nowhere_else(owner, unstarted, spam, ham):
    owner.create("All Mail")
    draft = variant(ham, 1)
    for raw, folder in ((ham, "All Mail"), (draft, "All Mail"), (draft, "Drafts")):
        owner.deliver(raw, folder, [SEEN])
    unstarted()
    assert (unstarted.lesson(ham), unstarted.lesson(draft)) == ("ham by watch: first run", None)
    owner.deliver(spam, "All Mail")
    owner.deliver(spam)
    unstarted()
    owner.delete(spam, "Junk")
    owner.move(ham, "All Mail", "Junk")
    unstarted()
    assert (unstarted.lesson(spam), unstarted.lesson(ham)) == (None, MOVED_SPAM)


def test_a_huge_message_is_read_in_part_and_moved_whole(owner, watch, spam, monkeypatch):
    for module in ("imap", "maildir"):
        monkeypatch.setattr(f"spamfilter.watch.{module}.MAX_BYTES", 10_000)
    huge = spam + b"epilogue\n" * 20_000
    owner.deliver(huge)
    watch()
    assert owner.folders_of(huge) == ["Junk"]
    assert watch.lesson(huge) is None
