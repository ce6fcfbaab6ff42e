"""A user has one name however it is typed, and all that came from their mail goes with them."""

from datetime import date

import pytest

from spamfilter import Settings, SpamFilter, SpamFilterError
from spamfilter.settings.serve import ServeSettings
from tests.learning.test_lessons import assert_counts_match_ledger
from tests.support import TABLES, mail
from tests.upkeep.helpers import call, contents, execute, records

BY_LOGIN = Settings(serve=ServeSettings(user_names="local-part"))


@pytest.fixture(autouse=True)
def commands_go_by_login(tmp_path, monkeypatch):
    (path := tmp_path / "config.toml").write_text('serve.user_names = "local-part"')
    monkeypatch.setenv("SPAMFILTER_CONFIG", str(path))


def subjects(db, *options):
    return [each["subject"] for each in records(call(db, *options, "history", "--json")[1])]


def stored_as(db, name):
    """Give a user a lesson under a name as it was typed, as earlier releases did."""
    with SpamFilter(db, user="someone") as spam_filter:
        spam_filter.train(mail(subject=name), "spam")
    for table in ("lessons", "readings", "words", "weights", "changes", "models"):
        execute(db, f"UPDATE {table} SET owner = '{name}' WHERE owner = 'someone'")
    execute(db, f"UPDATE lessons SET author = '{name}' WHERE author = 'someone'")


@pytest.mark.parametrize("typed", ["Alice", "alice@example.test", "ALICE+shop@Example.Test"])
def test_a_name_follows_the_daemons_rule(db, typed):
    assert call(db, "--user", typed, "train", "--spam", "-", input=mail())[0] == 0
    assert execute(db, "SELECT owner, author FROM lessons") == [("alice", "alice")]
    with SpamFilter(db, user=typed, settings=BY_LOGIN) as spam_filter:
        assert spam_filter.user == spam_filter.for_user(typed).user == "alice"
        spam_filter.for_user(typed, personal=False).train(mail(subject="shared"), "spam")
    assert len(records(call(db, "history", "--author", typed, "--json")[1])) == 1


def test_the_domain_counts_where_users_are_addresses():
    spam_filter = SpamFilter(":memory:", user="Ann+x@Example.Test")
    assert spam_filter.user == "ann@example.test"


def test_teachers_follow_the_rule(db):
    with SpamFilter(db, settings=BY_LOGIN._replace(teachers=("Tess@example.test",))) as spam_filter:
        spam_filter.for_user("tess").train(mail(), "spam")
        assert spam_filter.status().spam == 1


def test_a_name_that_leaves_nothing_is_refused():
    with pytest.raises(SpamFilterError, match="names no user"):
        SpamFilter(":memory:").for_user("@example.test")


def test_stored_names_still_work_and_doctor_tells_of_them(db):
    for name in ("Alice", "bob@one.test", "bob@two.test"):
        stored_as(db, name)
        assert subjects(db, "--user", name) == [name]
    with SpamFilter(db) as spam_filter:
        spam_filter.retrain()
    assert "stored for Alice, bob@one.test, bob@two.test" in call(db, "doctor")[1]
    for name in ("alice", "bob@one.test"):
        assert call(db, "--user", name, "forget", "--everything")[0] == 0
    assert execute(db, "SELECT owner FROM lessons") == [("bob@two.test",)]


def test_what_the_site_learned_from_a_users_mailbox_goes_with_her(db, sample, tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.eml").write_bytes(mail(f"heliotrope {number}"))
    files = sorted(tmp_path.glob("*.eml"))
    with SpamFilter(db) as site:
        site.train_many(sample)
        assert call(db, "train", "--shared", "--ham", *files)[0] == 3
        assert call(db, "--user", "alice", "train", "--shared", "--ham", *files)[0] == 0
        assert len(execute(db, "SELECT * FROM lessons WHERE owner = '' AND NOT bounded")) == 63
        assert "heliotrope" in repr(contents(db))
        assert ": 3 forgotten" in call(db, "--user", "Alice", "forget", "--everything")[1]
        assert_counts_match_ledger(site)
    assert not any(word in repr(contents(db)) for word in ("heliotrope", "'alice'"))


def test_the_site_forgets_a_message_in_every_model(db):
    with SpamFilter(db) as site:
        for reader in (site.for_user("alice"), site.for_user("bob")):
            reader.train(mail("heliotrope"), "ham")
    assert ": 1 forgotten, 0 not known" in call(db, "forget", "-", input=mail("heliotrope"))[1]
    assert "heliotrope" not in repr(contents(db))
    assert execute(db, "SELECT * FROM lessons") == []


def test_forgetting_a_message_erases_the_verdicts_on_it_too(db):
    raw = mail(subject="heliotrope", headers="Message-ID: <1@example.com>\n")
    with SpamFilter(db) as site:
        site.train(mail(), "ham")
        site.verdicts.add("serve", {}, [site.judgement(raw).recorded(n) for n in ("ann", "bob")])
        assert not site.for_user("ann").forget(raw)
        assert execute(db, "SELECT owner FROM verdicts") == [("bob",)]
        site.forget(raw)
    assert "heliotrope" not in repr(contents(db))


def test_a_users_correspondents_and_verdicts_and_mailboxes_go_with_her(db):
    sent = mail(headers="To: client@example.net\n").replace(b"sender@", b"alice@")
    answer = b"Authentication-Results: mx; dmarc=pass\nFrom: client@example.net\n\nThanks"
    with SpamFilter(db, settings=Settings(authserv_id="mx")) as site:
        site.train(mail(), "ham")
        alice = site.for_user("alice", personal=False, shares=True)
        alice.train_sent([sent])
        counts = {("alice", str(date.today()), "ham"): 1}
        site.verdicts.add("serve", counts, [alice.judgement(answer).recorded("alice")])
        with alice.mailbox_memory("/mail/alice").claim():
            pass
        assert site.for_user("bob").explain(answer).rule == "known-sender"
        alice.forget_user()
        assert site.for_user("bob").explain(answer).rule is None
    assert "alice" not in repr(contents(db))
    assert execute(db, "SELECT * FROM senders") == []


def test_every_table_can_say_whose_a_row_is():
    assert [table.name for table in TABLES if "owner" not in table.columns] == []
