import base64
from collections import Counter

import pytest
from click.testing import CliRunner

from spamfilter.cli import main
from spamfilter.mail.identity import identity
from spamfilter.sources.items import Message
from spamfilter.sources.labelled import find_lessons, find_takeout
from tests.sources.making import (
    crlf,
    mail,
    mailbox,
    msg_of,
    opened,
    properties,
    raws,
    tgz_of,
    write,
    zip_of,
)
from tests.support import multipart


def call(*args, **options):
    done = CliRunner().invoke(main, ["--db", "db", *args], catch_exceptions=False, **options)
    return done.exit_code, done.stdout.rstrip("\n").rpartition("\n")[2], done.stderr


def labelled(*labels):
    headers = (f"X-GM-THRID: 1\nX-Gmail-Labels: {each}\n" for each in labels)
    return mailbox(mail(n, headers=each) for n, each in enumerate(headers))


def taught(content):
    found = find_takeout(write("takeout", content), Counter())
    return [label if isinstance(item, Message) else item.reason for item, label in found]


def part(kind, body, name=None):
    if name is None:
        return f"Content-Type: {kind}\n\n".encode() + body
    head = f'Content-Type: {kind}; name="{name}"\nContent-Transfer-Encoding: base64\n\n'
    return head.encode() + base64.encodebytes(body)


TAKEOUT = labelled("Inbox,Opened", "Spam,Unread", "Spam", "Trash", "Drafts", "Chat", "Sent")


def test_junked_mail_that_is_not_yet_compacted_stays_spam():
    junk = [mail(n, headers="X-Mozilla-Status: 0001\n") for n in range(5)]
    write("Junk", mailbox(junk))
    write("Inbox", mailbox([*(raw.replace(b"0001", b"0009") for raw in junk), mail()]))
    line = "6 new, 0 moved, 0 already known, 0 unreadable; 5 spam and 1 ham in all"
    code, last, errors = call("train", "--spam", "Junk", "--ham", "Inbox")
    assert (code, last.partition(": ")[2], errors) == (0, line, "")


@pytest.mark.parametrize("pack", [None, zip_of, tgz_of])
def test_a_takeout_teaches_by_its_labels(pack):
    members = {
        "Takeout/archive_browser.html": b"<html>",
        "Takeout/Mail/All mail Including Spam and Trash.mbox": crlf(TAKEOUT),
        "Takeout/Mail/User Settings/Filters.json": b"{}",
    }
    write("takeout", pack(members) if pack else TAKEOUT)
    code, last, errors = call("train", "--takeout", "takeout")
    assert (code, errors) == (0, "")
    assert last.endswith("0 unreadable; 2 spam and 2 ham in all")


@pytest.mark.parametrize(
    ("labels", "lesson"),
    [
        ("Important,\n Spam", ["spam"]),
        ("Spam,Trash", []),
        ('Work/Spam,"Ham, Spam, eggs",Spammers,Junk', ["ham"]),
        ("Inbox\nX-Gmail-Labels: Spam", ["ham"]),
        ("=?UTF-8?Q?Entw=C3=BCrfe,Ge=C3=B6ffnet?=", []),
        ("=?UTF-8?B?0KHQv9Cw0Lw=?=", ["spam"]),
        ("=?UTF-8?Q?Ungelesen,Sp?=\n =?UTF-8?Q?am?=", ["spam"]),
        ("迷惑メール", ["spam"]),
        (r'"\\Important" "\\Spam"', ["spam"]),
        ("", ["ham"]),
    ],
)
def test_labels_as_gmail_writes_them(labels, lesson):
    assert taught(labelled(labels, "Inbox")) == [*lesson, "ham"]


def test_labels_in_an_unknown_language_teach_no_ham():
    (refusal,) = taught(labelled("Kikasha", "Barua taka"))
    assert "unknown language" in refusal


def test_mail_that_is_from_no_takeout_is_refused_once():
    write("box", mailbox([mail(1), mail(2), mail(3)]))
    code, last, errors = call("train", "--takeout", "box")
    assert (code, errors.count("\n")) == (3, 1)
    assert "box:1 and 2 more: no X-Gmail-Labels header" in errors
    assert last.endswith("0 spam and 0 ham in all")


@pytest.mark.parametrize("route", [["--ham", "box"], ["--ham", "-"], ["--index", "index"]])
def test_gmails_spam_is_not_learned_as_ham(route):
    box = labelled("Inbox", "Spam", "Unread,Spam")
    write("box", box)
    write("index", b"ham box\n")
    code, last, errors = call("train", *route, input=box)
    assert code == 3
    assert last.endswith("0 spam and 1 ham in all")
    assert ":2 and 1 more: labelled Spam by Gmail" in errors


def test_gmails_mistake_can_be_corrected():
    write("box", TAKEOUT)
    code, last, errors = call("train", "--ham", "box:2", "--takeout", "box")
    assert (code, last.rpartition("; ")[2]) == (0, "1 spam and 3 ham in all")
    assert "box:2: Gmail labelled it Spam" in errors
    assert call("train", "--takeout", "box")[1].endswith("1 spam and 3 ham in all")


@pytest.mark.parametrize("pack", [None, zip_of])
@pytest.mark.parametrize(
    "junk",
    [
        *("Junk", "Trash.sbd/Old", "Spam.mbox/mbox", "Deleted Items/1.eml"),
        *("Spamverdacht", "Gelöschte Elemente/1.eml", "Courrier inde\u0301sirable.mbox/mbox"),
    ],
)
def test_a_folder_of_ham_does_not_include_its_junk(junk, pack):
    members = {"Inbox": mail(1), junk: mail(2), "spam.eml": mail(3)}
    if pack:
        write("top", pack(members))
    for name, content in () if pack else members.items():
        write(f"top/{name}", content)
    found = opened(find_lessons("top", "ham"))
    assert [item.raw for item in found if isinstance(item, Message)] == [mail(1), mail(3)]
    (refusal,) = (item for item in found if not isinstance(item, Message))
    assert [item.raw for item in opened(find_lessons(refusal.source, "ham"))] == [mail(2)]


@pytest.mark.parametrize("line_ends", [bytes, crlf])
def test_attached_messages_are_the_originals(line_ends):
    msg = msg_of({0x37: "From Outlook", 0x1000: "text"})
    nested = multipart("mixed", part("message/rfc822", mail("deeper")), boundary="in")
    originals = [
        mail(1),
        crlf(mail(2)),
        nested.replace(b"note", b"encoded"),
        *raws(write("a.msg", msg)),
        nested,
    ]
    wrapper = multipart(
        "mixed",
        part("text/plain", b"Is this spam?"),
        part("message/rfc822", originals[0]),
        part("application/octet-stream", originals[1], "Two.EML"),
        part("message/rfc822", originals[2], "three"),
        part("application/octet-stream", msg, "four.msg"),
        part("application/pdf", b"%PDF", "five.pdf"),
        part("message/rfc822", nested),
    )
    found = opened(find_lessons(write("wrapper", line_ends(wrapper)), "spam", attached=True))
    assert [identity(item.raw) for item in found] == list(map(identity, originals))


def test_a_wrapper_may_be_outlooks():
    inner = properties({"__substg1.0_3701000D": properties({0x37: "Prize"}, 24)}, 8)
    write("wrapper.msg", msg_of({0x37: "FW:", "__attach_version1.0_#00000000": inner}))
    (found,) = opened(find_lessons("wrapper.msg", "spam", attached=True))
    assert identity(found.raw) == identity(raws(write("a.msg", msg_of({0x37: "Prize"})))[0])


def test_train_attached_learns_no_wrapper_and_names_one_with_nothing_in_it():
    write("reports", mailbox([multipart("mixed", part("message/rfc822", mail(1))), mail("Fwd")]))
    code, last, errors = call("train", "--attached", "--spam", "reports")
    assert (code, last.rpartition("; ")[2]) == (3, "1 spam and 0 ham in all")
    assert "reports:2: no message is attached" in errors
    assert "1 already known" in call("train", "--spam", write("original", mail(1)))[1]


def test_a_numbered_path_works_in_every_command():
    write("set/box", mailbox([mail("one"), mail("two"), mail("three")]))
    write("set/index", b"spam box:3\nham box:1\n")
    assert call("train", "--index", "set/index")[1].endswith("1 spam and 1 ham in all")
    assert call("classify", "set/box:2")[1].endswith(" set/box:2")
    assert call("explain", "--json", "set/box:2")[0] == 0
    assert call("tokens", "set/box:2") == call("tokens", write("two", mail("two")))
    assert call("forget", "set/box:3")[1].endswith("1 forgotten, 0 not known")
    assert "such as set/box:1" in call("explain", "set/box")[2]
