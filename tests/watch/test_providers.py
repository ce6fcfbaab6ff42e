"""What providers do to their clients, each through a proxy in front of Dovecot."""

import re
import socket
import ssl
import subprocess
import time
from base64 import encodebytes
from contextlib import closing
from datetime import datetime, timedelta
from itertools import count
from threading import Event, Thread

import pytest

from spamfilter import SpamFilter
from spamfilter.errors import SettingsError
from spamfilter.mail.reading import read_message
from spamfilter.settings import RetrainSettings
from spamfilter.watch import filing, first_run
from spamfilter.watch.imap import connection, fetching
from spamfilter.watch.mailbox import READ, BusyError, MailboxError
from tests.servers.dovecot import IMAP_PORT
from tests.servers.sandbox import program
from tests.watch.harness import DAY, connect, variant
from tests.watch.owners import SEEN
from tests.watch.proxy import Proxy
from tests.watch.server import FULL, PORT
from tests.watch.test_access import opened

REFUSALS = {
    "gmail": b"%s NO Some messages could not be FETCHed (Failure)\r\n",
    "throttled": b"%s OK [THROTTLED]\r\n",
    "silent": b"%s OK Success\r\n",
    "microsoft": b"%s BAD Request is throttled. Suggested Backoff Time: 20 milliseconds\r\n",
    "bye": b"* BYE [OVERQUOTA] Account exceeded command or bandwidth limits. %s\r\n",
}


@pytest.fixture
def kind():
    return "imap"


@pytest.fixture
def proxy(owner, dovecot, monkeypatch):
    monkeypatch.setattr(fetching, "PAUSES", (0.001,) * 4)
    with closing(Proxy(dovecot)) as started:
        owner.location = started.location(owner.user)
        yield started


def refuse(proxy, what, refusal, when=lambda number: True):
    """Refuse the commands that match `what`, if `when` holds for their number."""
    numbers = count()
    proxy.answer = lambda tag, command, _: (
        refusal % tag if re.search(what, command) and when(next(numbers)) else None
    )


def stock(owner, spam, ham):
    owner.deliver(spam)
    for number in range(3):
        owner.deliver(variant(spam, number), "Junk")
        owner.deliver(variant(ham, number), "INBOX", [SEEN])


def attached(raw, size, first=False):
    """A message's headers and text, with an attachment."""
    head = re.sub(rb"(?im)^content-.*\n(?:\s.*\n)*", b"", raw.partition(b"\n\n")[0] + b"\n")
    parts = [
        b"Content-Type: text/plain; charset=utf-8\n\n" + read_message(raw).text.encode(),
        b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n"
        + encodebytes(bytes(size)),
    ]
    body = b"".join(b"\n--cut\n" + part for part in (parts[::-1] if first else parts))
    return head + b'Content-Type: multipart/mixed; boundary="cut"\n' + body + b"\n--cut--\n"


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_refused_fetch_is_waited_out(owner, proxy, unstarted, spam, ham, refusal, capfd):
    stock(owner, spam, ham)
    refuse(proxy, rb"FETCH.*BODY.PEEK\[\]", refusal, lambda number: number < 3)
    unstarted()
    said = capfd.readouterr()
    assert "learned 3 spam and 3 ham" in said.out
    assert "the server is holding back" in said.err


@pytest.mark.parametrize(
    ("what", "refusal"),
    [(rb"BODY.PEEK\[\]", "gmail"), (b"FETCH", "silent"), (b"EXAMINE", "microsoft")],
)
def test_a_first_run_that_stays_refused_is_not_complete(
    owner, proxy, unstarted, spam, ham, what, refusal, capfd
):
    stock(owner, spam, ham)
    refuse(proxy, what, REFUSALS[refusal])
    with pytest.raises(BusyError):
        unstarted()
    assert "learned" not in capfd.readouterr().out
    refuse(proxy, what, b"", lambda _: False)
    unstarted()
    assert "learned 3 spam and 3 ham" in capfd.readouterr().out
    assert owner.folders_of(spam) == ["INBOX"]


def test_a_suggested_wait_is_kept(owner, proxy, ham):
    owner.deliver(ham)
    refuse(proxy, b"FETCH", REFUSALS["microsoft"].replace(b"20", b"300"), lambda n: not n)
    with connect(owner, warn=lambda text: None) as mailbox:
        began = time.monotonic()
        assert len(list(mailbox.read("INBOX", list(mailbox.listing("INBOX"))))) == 1
        assert time.monotonic() - began >= 0.3


def test_no_message_is_blamed_while_searches_are_refused_too(owner, proxy, ham):
    owner.deliver(ham)
    with connect(owner, warn=lambda text: None) as mailbox:
        names = list(mailbox.listing("INBOX"))
        refuse(proxy, b"FETCH|SEARCH", REFUSALS["gmail"], lambda number: number < 4)
        assert [name for name, _ in mailbox.read("INBOX", names)] == names


def test_a_message_that_cannot_even_be_searched_for_holds_up_no_other(owner, proxy, ham):
    for number in range(3):
        owner.deliver(variant(ham, number))
    with connect(owner, warn=lambda text: None) as mailbox:
        first, second, third = mailbox.listing("INBOX")
        refuse(proxy, rb"(FETCH|SEARCH UID) (\S*,)?2\b.*(BODY|$)", b"%s NO Failure\r\n")
        read = mailbox.read("INBOX", [first, second, third])
        assert {name for name, _ in read} == {first, third}


def test_a_message_that_is_always_refused_holds_up_no_other(
    owner, proxy, unstarted, spam, ham, later, capfd
):
    for number in range(3):
        owner.deliver(variant(spam, number), "Junk")
    refuse(proxy, rb"FETCH (\S*,)?2\b.*BODY.PEEK\[\]", REFUSALS["gmail"])
    unstarted()
    said = capfd.readouterr()
    assert "learned 2 spam" in said.out
    assert "cannot read UID 2 in Junk: Some messages" in said.err
    refuse(proxy, b"", b"", lambda _: False)
    unstarted.close()
    later(8 * DAY)
    unstarted()
    assert unstarted.lesson(variant(spam, 1)) == "spam by watch: left in Junk"


def test_a_calendar_that_cannot_be_fetched_holds_up_no_mail(owner, proxy, unstarted, spam, ham):
    def answer(tag, command, session):
        if command.startswith((b"SELECT", b"EXAMINE")):
            (session.add if b"Kalender" in command else session.discard)("calendar")
        if b"FETCH" in command and session:
            refused.append(command)
            return tag + b" NO The requested message could not be converted\r\n"
        return None

    proxy.answer, refused = answer, []
    owner.create("Kalender")
    for number in range(2):
        owner.deliver(variant(ham, number), "Kalender")
    unstarted()
    asked = len(refused)
    owner.deliver(spam)
    unstarted()
    assert owner.folders_of(spam) == ["Junk"]
    assert len(refused) == asked > 0


def test_a_throttled_move_is_made_later(owner, proxy, watch, spam):
    owner.deliver(spam)
    refuse(proxy, b"UID MOVE", REFUSALS["microsoft"], lambda number: not number)
    with pytest.raises(BusyError):
        watch()
    watch()
    assert (owner.folders_of(spam), watch.lesson(spam)) == (["Junk"], None)


@pytest.mark.parametrize("limit", ["lessons", "bytes"])
def test_the_newest_mail_is_learned_and_the_rest_never_downloaded(
    owner, proxy, unstarted, ham, limit, later, monkeypatch
):
    mail = [variant(ham, 100 + age) + b"padding\n" * 5000 for age in range(30)]
    for age, raw in enumerate(mail):
        folder = ("INBOX", "Lists")[age % 2]
        owner.client.append(folder, raw, [SEEN], datetime.now() - timedelta(age))
    if limit == "lessons":
        unstarted.settings = unstarted.settings._replace(retrain=RetrainSettings(keep=20))
    else:
        monkeypatch.setattr(first_run, "DOWNLOAD_BYTES", 20.5 * (len(mail[0]) + 5020))
    for _ in range(3):
        unstarted()
        later(30 * DAY)
    assert [bool(unstarted.lesson(raw)) for raw in mail] == [True] * 20 + [False] * 10
    assert proxy.downloaded < 22 * 47_000


def test_a_first_run_resumes_where_it_was_cut_off(owner, proxy, unstarted, ham, monkeypatch):
    monkeypatch.setattr(first_run, "_LESSONS_AT_ONCE", 2)
    mail = [variant(ham, number) + b"padding\n" * 10_000 for number in range(6)]
    for raw in mail:
        owner.deliver(raw, "Archive", [SEEN])
    refuse(proxy, rb"BODY.PEEK\[\]", REFUSALS["throttled"], lambda number: number >= 2)
    with pytest.raises(BusyError):
        unstarted()
    assert [bool(unstarted.lesson(raw)) for raw in mail] == [False] * 2 + [True] * 4
    refuse(proxy, b"", b"", lambda _: False)
    unstarted()
    assert all(map(unstarted.lesson, mail))
    assert proxy.downloaded < 7 * 92_000


@pytest.mark.parametrize("gmail", [False, True])
def test_a_message_is_downloaded_once_whatever_its_labels(owner, proxy, unstarted, ham, gmail):
    if gmail:
        proxy.act_as_gmail()
    owner.create("All Mail")
    old, new = (variant(ham, number) + b"padding\n" * 20_000 for number in range(2))
    for turn, raw in enumerate((old, new), 1):
        for folder in ("All Mail", "INBOX", "Lists"):
            owner.deliver(raw, folder, [SEEN])
        unstarted()
        owner.copy(raw, "INBOX", "Archive")
        unstarted()
        assert turn * 180_000 < proxy.downloaded < turn * 220_000
    assert any(b"HEADER.FIELDS" in command for command in proxy.commands) != gmail
    with SpamFilter(unstarted.db) as spam_filter:
        assert not spam_filter.train(old, "ham", inferred=True)


@pytest.mark.parametrize("first", [False, True])
def test_a_large_message_is_judged_in_outline_and_learned_whole(
    owner, proxy, unstarted, spam, ham, first, later, capfd
):
    old, kept = (attached(variant(ham, number), 1_000_000, first) for number in range(2))
    new = attached(spam, 1_000_000, first)
    owner.deliver(old, "Archive", [SEEN])
    unstarted()
    owner.deliver(kept, "INBOX", [SEEN])
    owner.deliver(new)
    for _ in range(2):
        unstarted()
        later(8 * DAY)
    assert owner.folders_of(new) == ["Junk"]
    assert proxy.downloaded < 200_000
    assert len(unstarted.entries()) == 60
    with connect(owner) as mailbox:
        [(_, outline)] = mailbox.read("Junk", list(mailbox.listing("Junk")), "outline")
    assert read_message(outline) == read_message(new)

    # As mbsync moves mail: by uploading it, with a header of its own.
    owner.delete(new, "Junk")
    owner.deliver(b"X-TUID: abcdefghijkl\n" + new)
    owner.move(old, "Archive", "Junk")
    unstarted()
    assert unstarted.lesson(new) == "ham by watch: move"
    assert unstarted.lesson(old) == "spam by watch: move"


def test_the_count_for_a_sweep_has_a_budget(owner, proxy, unstarted, spam, monkeypatch, capfd):
    monkeypatch.setattr(filing, "COUNTING_BYTES", 2.5 * len(spam))
    for number in range(5):
        owner.deliver(variant(spam, number))
    unstarted()
    assert "--sweep would file 2 of the newest 2 unread" in capfd.readouterr().out


def test_a_server_that_wants_an_id(owner, proxy, unstarted, spam):
    def answer(tag, command, session):
        session.add(command.split()[0] if command else b"")
        unsafe = command.startswith((b"SELECT", b"EXAMINE")) and b"ID" not in session
        return tag + b" NO SELECT Unsafe Login.\r\n" if unsafe else None

    proxy.answer = answer
    owner.deliver(spam, "Junk")
    unstarted()
    assert unstarted.lesson(spam) == "spam by watch: first run"


def test_a_search_reply_in_several_lines(owner, proxy, ham):
    proxy.downward = lambda data: (
        re.sub(rb"(?<=\d) (?=\d)", b"\r\n* SEARCH ", data) if data.startswith(b"* SEARCH") else data
    )
    for number in range(4):
        owner.deliver(variant(ham, number), "INBOX", [SEEN] * (number % 2))
    with connect(owner) as mailbox:
        assert list(mailbox.listing("INBOX").values()) == [0, READ] * 2


def test_news_before_idle_begins(owner, proxy):
    with connect(owner) as mailbox:
        mailbox.listing("INBOX")
        proxy.before = lambda command: b"* 1 EXISTS\r\n* 1 RECENT\r\n" * command.startswith(b"IDLE")
        assert mailbox.wait(10, Event())
        assert mailbox.listing("INBOX") == {}


@pytest.mark.parametrize(
    ("reason", "error"),
    [
        (b"[ALERT] Too many simultaneous connections. (Failure)", MailboxError),
        (b"[LIMIT] Slow down", MailboxError),
        (b"[INUSE] Mailbox in use", MailboxError),
        (b"[AUTHENTICATIONFAILED] Too many login failures", SettingsError),
    ],
)
def test_too_many_connections_is_not_a_wrong_password(owner, proxy, reason, error):
    refuse(proxy, b"LOGIN", b"%s NO " + reason + b"\r\n")
    with pytest.raises(error, match="cannot log in"):
        connect(owner)


def test_old_mail_that_comes_into_view_is_not_new(owner, proxy, unstarted, spam, ham):
    hidden, imported, new = (variant(spam, number) for number in range(3))
    owner.deliver(hidden)
    owner.deliver(ham)
    proxy.downward = lambda data: re.sub(rb"^\* SEARCH 1\b", b"* SEARCH", data)
    unstarted()
    unstarted.close()
    proxy.downward = lambda data: data
    owner.client.append("INBOX", imported, [], datetime.now() - timedelta(30))
    owner.deliver(new)
    unstarted()
    assert [owner.folders_of(raw) for raw in (hidden, imported, new)] == [["INBOX"]] * 2 + [
        ["Junk"]
    ]


def test_starttls(owner, dovecot, unstarted, spam):
    owner.location = f"imap://{owner.user}@{FULL}:{IMAP_PORT}"
    unstarted()
    owner.deliver(spam)
    unstarted()
    assert owner.folders_of(spam) == ["Junk"]
    logins = re.findall(rf"Login: user=<{owner.user}>.*", (dovecot.folder / "log").read_text())
    assert [", TLS," in login for login in logins] == [False, True, True]  # the owner is first
    with pytest.raises(SettingsError, match="certificate is not trusted"):
        connect(owner, ca_file=None)


@pytest.mark.parametrize("fault", ["not offered", "refused", "preauthenticated"])
def test_there_is_no_falling_back_to_plain_text(owner, dovecot, fault):
    with closing(Proxy(dovecot, tls=False)) as plain:
        owner.location = plain.location(owner.user, "imap")
        if fault == "refused":
            refuse(plain, b"STARTTLS", b"%s NO not today\r\n")
        else:
            old, new = (b" STARTTLS", b"") if fault == "not offered" else (b"* OK", b"* PREAUTH")
            plain.downward = lambda data: data.replace(old, new)
        with pytest.raises((SettingsError, MailboxError), match="TLS"):
            connect(owner)
        assert set(plain.commands) <= {b"CAPABILITY", b"STARTTLS"}


def test_a_wrong_port_or_scheme_is_named(owner, monkeypatch):
    monkeypatch.setattr(connection, "GREETING_SECONDS", 1)
    with socket.create_server((FULL, 0)) as other:

        def greet():
            with other.accept()[0] as client:
                client.sendall(b"220 mail ESMTP\r\n")

        Thread(target=greet, daemon=True).start()
        for scheme, port, complaint in [
            ("imaps", IMAP_PORT, "does not begin with TLS; write imap://"),
            ("imap", PORT, "expects TLS from the start; write imaps://"),
            ("imap", other.getsockname()[1], "is not an IMAP server's"),
        ]:
            owner.location = f"{scheme}://me@{FULL}:{port}"
            with pytest.raises(SettingsError, match=f"port {port} {complaint}"):
                connect(owner)


def test_an_ordinary_private_authority_under_strict_defaults(owner, dovecot, tmp_path, monkeypatch):
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    (tmp_path / "names").write_text(f"subjectAltName=IP:{FULL}\n")
    for arguments in (
        f"req -x509 {new_key} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {new_key} -subj /CN=mail -keyout key.pem -out request",
        "x509 -req -in request -CA ca.pem -CAkey ca.key -extfile names -out cert.pem",
    ):
        command = [program("openssl"), *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    real = ssl.create_default_context

    def strict(**options):  # as from Python 3.13 on
        context = real(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    monkeypatch.setattr(dovecot, "certificate", tmp_path / "cert.pem")
    with closing(Proxy(dovecot)) as private:
        owner.location = private.location(owner.user)
        with connect(owner, ca_file=str(tmp_path / "ca.pem")) as mailbox:
            assert mailbox.listing("INBOX") == {}
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        with pytest.raises(SettingsError, match="key usage extension"):
            connect(owner, ca_file=None)


def offer(proxy, mechanisms):
    proxy.downward = lambda data: re.sub(rb"AUTH=PLAIN AUTH=XOAUTH2", mechanisms, data)


def test_a_server_that_offers_plain_but_takes_only_login(owner, proxy):
    proxy.answer = lambda tag, command, _: (
        b"* BYE Authentication failed\r\n" if command.startswith(b"AUTHENTICATE") else None
    )
    with connect(owner) as mailbox:
        assert mailbox.listing("INBOX") == {}


@pytest.mark.parametrize("has_plain", [True, False])
def test_login_is_never_sent_where_it_is_disabled(owner, proxy, has_plain):
    offer(proxy, b"AUTH=PLAIN " * has_plain + b"AUTH=XOAUTH2 LOGINDISABLED")
    with connect(owner, oauth2=not has_plain) as mailbox:
        assert mailbox.listing("INBOX") == {}
    refuse(proxy, b"AUTHENTICATE PLAIN", b"%s NO AUTHENTICATE failed.\r\n")
    with pytest.raises(SettingsError, match=r"cannot log in.*use --oauth2"):
        connect(owner)
    assert not any(command.startswith(b"LOGIN") for command in proxy.commands)


@pytest.mark.parametrize("says_so", [True, False])
def test_a_server_that_keeps_no_keywords(owner, proxy, watch, spam, says_so):
    watch.close()
    refuse(proxy, b"UID STORE", b"%s BAD Command Argument Error. 11\r\n")
    if says_so:
        proxy.downward = lambda data: data.replace(b" \\*)]", b")]")
    owner.deliver(spam)
    watch()
    watch.close()
    assert owner.folders_of(spam) == ["Junk"]
    with opened(watch) as box:
        assert box.put_back() == 1
    assert any(b"UID STORE" in command for command in proxy.commands) != says_so
    assert owner.folders_of(spam) == ["INBOX"]
