import gzip
import io
import os
import random
import sys
import threading
import tracemalloc

import pytest

from spamfilter.errors import InputError
from spamfilter.sources import mbox, opener
from spamfilter.sources.finding import SMALL_FILE, find_mail, open_mail, read_index
from spamfilter.sources.items import File, Message, Unreadable
from spamfilter.sources.signatures import is_mail

BOM = b"\xef\xbb\xbf"
SEPARATOR = b"From sender@example.com Tue Mar  5 10:00:00 2024\n"
PLIST = b'<?xml version="1.0" encoding="UTF-8"?>\n<plist version="1.0"><dict/></plist>\n'


def mail(subject="Hello", body=b"Some text.\n"):
    return f"From: sender@example.com\nSubject: {subject}\n\n".encode() + body


def mailbox(messages, separator=SEPARATOR):
    return b"".join(separator + raw + b"\n" for raw in messages)


def crlf(raw):
    return raw.replace(b"\n", b"\r\n")


def read(path):
    return [opened for item in find_mail(str(path)) for opened in open_mail(item)]


def raws(path):
    return [message.raw for message in read(path)]


def write(path, content=None):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(mail() if content is None else content)
    return path


def maildir(path):
    for name in ("cur", "new", "tmp"):
        (path / name).mkdir(parents=True)
    return path


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("line_ends", [bytes, crlf])
@pytest.mark.parametrize("padding", [b"", BOM, b"\n \n", BOM + b"\n"])
@pytest.mark.parametrize(
    "content",
    [mail(), SEPARATOR + mail(), mailbox([mail()]), b"%-10d\n" % len(mail()) + mail() + PLIST],
    ids=["eml", "envelope", "mbox", "emlx"],
)
def test_one_message_is_the_same_in_every_wrapping(content, padding, line_ends, pack):
    path = write("./message", pack(line_ends(padding + content)))
    assert read(path) == [Message(path, line_ends(mail()))]


@pytest.mark.parametrize("trailer", [PLIST, b""])
def test_emlx_keeps_a_plist_that_is_part_of_the_message(trailer):
    raw = mail(body=PLIST)
    assert raws(write("./1.emlx", b"%d\n" % len(raw) + raw + trailer)) == [raw]


def test_a_bare_message_is_never_split_or_unquoted():
    raw = mail(body=b">From here on\n\n" + mailbox([mail("Pasted")]))
    assert raws(write("./a.mbox", raw)) == [raw]


@pytest.mark.parametrize("line_ends", [bytes, crlf])
@pytest.mark.parametrize(
    "separator",
    [
        SEPARATOR,
        b"From - Tue Mar 05 10:00:00 2024\n",
        b"From 1792681234567890123@xxx Tue Mar 05 10:00:00 +0000 2024\n",
        b"From MAILER-DAEMON  Tue Mar  5 10:00 UTC 2024\n",
        b"From  Tue Mar  5 10:00:00 2024\n",
        b"From list at example.com  Tue Mar  5 10:00:00 2024\n",
        b'From "front desk"@example.com Tue Mar  5 10:00:00 2024\n',
        b"From sender@example.com [relay]  Tue Mar  5 10:00:00 2024\n",
        b"From sender@example.com Tue, 5 Mar 2024 10:00:00 +0000\n",
        SEPARATOR + b">" + SEPARATOR,
    ],
)
def test_mbox_splits_at_each_writers_separator(separator, line_ends):
    path = write("./box", line_ends(mailbox([mail(1), mail(2)], separator)))
    assert read(path) == [Message(f"{path}:{n}", line_ends(mail(n))) for n in (1, 2)]


@pytest.mark.parametrize(
    "body",
    [
        b"\nFrom next week we open at eight.\nNote: bring a key\n",
        b"\nFrom 10:00 on Tue Mar  5 12:00 2024\nPlace: the hall\n",
        b"\n" + SEPARATOR + b"is how the log begins.\n",
    ],
)
def test_mbox_does_not_split_at_prose(body):
    messages = [mail(body=body), mail()]
    assert raws(write("./box", mailbox(messages))) == messages


def test_mbox_quoting_is_undone_once():
    path = write("./box", mailbox([mail(body=b">From a\n>>From b\n> From c\nx >From d\n")]))
    assert raws(path) == [mail(body=b"From a\n>From b\n> From c\nx >From d\n")]


@pytest.mark.parametrize("seed", range(20))
def test_mbox_is_split_the_same_wherever_its_blocks_end(seed):
    rng = random.Random(seed)
    lines = [b"\n", b"text\n", b"From a\n", b">From b\n", b"x" * 3000 + b"\n", SEPARATOR + mail()]
    messages = [mail(n, b"".join(rng.choices(lines, k=rng.randrange(30)))) for n in range(8)]
    content = mailbox(
        raw.replace(b"\n>From ", b"\n>>From ").replace(b"\nFrom ", b"\n>From ") for raw in messages
    )
    first = len(SEPARATOR) + 20
    size = rng.choice([1, 7, 100, 2048, 5000])
    blocks = (content[start : start + size] for start in range(first, len(content), size))
    assert [raw for raw, *_ in mbox.split_mbox(content[:first], blocks)] == messages


@pytest.mark.parametrize(("name", "pack"), [("./box", bytes), ("./box.gz", gzip.compress)])
def test_a_large_mailbox_streams(name, pack):
    raw = mail(body=b"a line of text\n" * 2000)
    path = write(name, pack(mailbox([raw] * 800)))
    tracemalloc.start()
    matches = sum(item.raw == raw for item in find_mail(path))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert matches == 800
    assert peak < 10 * SMALL_FILE < 400 * len(raw)


def test_a_message_is_cut_at_the_limit_and_the_next_is_whole(monkeypatch):
    limit = SMALL_FILE + 100
    monkeypatch.setattr(opener, "MAX_BYTES", limit)
    monkeypatch.setattr(mbox, "MAX_BYTES", limit)
    huge = mail(body=b"x" * 3 * SMALL_FILE + b"\n")
    assert raws(write("./one", huge)) == [huge[:limit]]
    assert raws(write("./box", mailbox([huge, mail()]))) == [huge[:limit], mail()]


def test_gzip_members_are_one_mailbox():
    members = [gzip.compress(mailbox([mail(n)])) for n in range(3)]
    assert raws(write("./box.gz", b"".join(members) + b"\0" * 9)) == [mail(n) for n in range(3)]


def test_a_truncated_gzip_gives_its_whole_messages_then_says_so():
    messages = [mail(n, random.Random(n).randbytes(500).hex().encode() + b"\n") for n in range(9)]
    packed = gzip.compress(mailbox(messages))
    path = write("./box.gz", packed[: len(packed) // 2])
    *whole, fault = read(path)
    assert whole == [Message(f"{path}:{n + 1}", messages[n]) for n in range(4)]
    assert fault == Unreadable(path, "gzip data cut short")


def test_a_damaged_gzip_says_so():
    path = write("./box.gz", b"\x1f\x8b" + b"rubbish" * 9)
    assert read(path) == [Unreadable(path, "damaged gzip data")]


@pytest.mark.parametrize(
    ("content", "sources"),
    [(mail(), ["-"]), (gzip.compress(mailbox([mail(), mail()])), ["-:1", "-:2"])],
    ids=["one", "several"],
)
def test_standard_input(content, sources, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert list(find_mail("-")) == [Message(source, mail()) for source in sources]


def test_a_pipe_is_read_when_named_but_not_when_found():
    os.mkfifo("pipe")
    assert read(".") == [Unreadable(".", "no mail in this folder")]
    writer = threading.Thread(target=write, args=("./pipe",), daemon=True)
    writer.start()
    assert list(find_mail("pipe")) == [Message("pipe", mail())]
    writer.join()


def test_a_small_file_is_left_unopened_and_may_change_meanwhile():
    (item,) = find_mail(write("./a.eml"))
    assert item == File("./a.eml", len(mail()))
    longer = mail(body=b"more\n" * 5000)
    write(item.path, longer)
    assert list(open_mail(item)) == [Message(item.path, longer)]
    os.remove(item.path)
    assert list(open_mail(item)) == [Unreadable(item.path, "no such file")]


def test_a_missing_path_is_reported_and_not_created():
    assert read("typo") == [Unreadable("typo", "no such file")]
    assert os.listdir() == []


@pytest.mark.parametrize("locked", ["box", "box/cur", "box/cur/1"])
def test_permission_denied(locked, tmp_path):
    write(maildir(tmp_path / "box") / "cur/1")
    os.chmod(locked, 0)
    os.chmod(".", 0o755)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root may read anything
    try:
        found = read("box")
    finally:
        os.seteuid(user)
    os.chmod(locked, 0o700)
    assert found == [Unreadable(locked, "permission denied")]


def test_a_folder_is_walked_in_order_past_what_is_not_mail(tmp_path):
    for name in ("z", "new/2", "new/1", "a", ".hidden", ".git/x"):
        write(f"top/{name}")
    write("top/b.png", b"\x89PNG\r\n")
    write(maildir(tmp_path / "top/Junk") / "cur/1")
    write("neighbour/1")
    os.symlink("..", "top/new/loop")
    os.symlink("..", "top/up")
    os.symlink("gone", "top/c")
    assert read("top") == [
        Message("top/a", mail()),
        Unreadable("top/b.png", "not mail"),
        Unreadable("top/c", "no such file"),
        *(Message(f"top/{name}", mail()) for name in ("new/1", "new/2", "z")),
    ]


def test_a_maildir_gives_only_its_own_live_mail(tmp_path):
    box = maildir(tmp_path / "box")
    live = ["cur/1.HOST:2,S", "cur/2.host,U=4:2,St", "new/3.HOST"]
    others = ["cur/4:2,ST", "cur/5;2,Ta", "tmp/6", "dovecot-uidlist", ".Junk/cur/7", "Sent/cur/8"]
    for name in live + others:
        write(box / name)
    assert [item.source for item in read("box")] == [f"box/{name}" for name in live]
    assert [item.source for item in read("box/cur/")] == [f"box/{name}" for name in live[:2]]
    assert raws("box/.Junk") == raws("box/cur/4:2,ST") == [mail()]


@pytest.mark.parametrize("subfolder", [".Junk", "Junk", "Lists/Junk"])
def test_a_maildir_with_mail_only_in_subfolders_names_one(subfolder, tmp_path):
    box = maildir(tmp_path / "box")
    maildir(box / ".Drafts")
    assert read("box") == [Unreadable("box", "no mail in this folder")]
    write(maildir(box / subfolder) / "new/1")
    ((source, reason),) = read("box")
    assert source == "box"
    assert reason.startswith("mail only in subfolders")
    assert reason.endswith(f"box/{subfolder}")


@pytest.mark.parametrize(
    "content",
    [
        b"",
        BOM + b"\n\n",
        b"%PDF-1.7\n\0\1\2",
        b"Dear reader,\n\nSubject: not a header\n",
        b"From the front desk\nNote: we close at five\n",
        b"Minutes\nDate: Tuesday\n",
        b"name: build\non: push\n",
        b"12\n13\n",
        b"index\0\0\nTo: reader@example.org\n" + mail(),
    ],
)
def test_not_mail(content):
    assert not is_mail(content)
    assert read(write("./a.eml", content)) == [Unreadable("./a.eml", "not mail")]


@pytest.mark.parametrize(
    "content",
    [
        b"Subject: only this\nand text with a \0 in it",
        b"SUBJECT:",
        b"From : sender@example.com\nTo: reader@example.org\n",
        b"a broken first line\n" + mail(),
        pytest.param(b"X-Long: " + b"x" * 2 * SMALL_FILE + b"\n" + mail(), id="long header"),
    ],
)
def test_odd_mail_is_mail(content):
    assert is_mail(content)
    assert raws(write("./a.txt", content)) == [content]


def test_an_index_as_people_save_it():
    text = "# labels\n\nSPAM\tdata/a b.eml \n  Ham   ../受信#1.eml\nham /mail/c"
    assert list(read_index(write("set/index", BOM + crlf(text.encode())))) == [
        ("spam", "set/data/a b.eml"),
        ("ham", "set/../受信#1.eml"),
        ("ham", "/mail/c"),
    ]


def test_an_index_cannot_name_standard_input():
    write("./index", b"spam -\n")
    assert list(read_index("index")) == [("spam", "./-")]


@pytest.mark.parametrize("line", [b"junk a.eml", b"spam", b"a.eml spam", b"ham a\0", b"\x1b[2J"])
def test_a_bad_index_line_is_named(line):
    with pytest.raises(InputError, match="index, line 3: expected") as caught:
        list(read_index(write("./index", b"ham a\n\n" + line)))
    assert str(caught.value).isprintable()


def test_a_missing_or_empty_index_is_an_error():
    with pytest.raises(InputError, match="index: no such file"):
        list(read_index("index"))
    with pytest.raises(InputError, match="lists no mail"):
        list(read_index(write("./index", b"# nothing\n")))


@pytest.mark.parametrize("line", ["From ", "From - ", "From a@example.com 2024-01-01 10:00:00"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_mbox_without_the_usual_dates_is_split(tmp_path, line, end):
    text = "".join(f"{line}\nSubject: {n}\n\ntext\nFrom here\nNote: on\n\n" for n in range(3))
    (tmp_path / "box").write_bytes(text.replace("\n", end).encode())
    found = [item for file in find_mail(str(tmp_path / "box")) for item in open_mail(file)]
    assert [item.raw[:10] for item in found] == [b"Subject: 0", b"Subject: 1", b"Subject: 2"]
