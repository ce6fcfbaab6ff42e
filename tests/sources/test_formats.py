import gzip
import os
import random
import subprocess
import sys
import tracemalloc
import zipfile
from io import BytesIO, TextIOWrapper

import pytest

from spamfilter.cli.inputs import mail_at
from spamfilter.sources import opener, streams
from spamfilter.sources.finding import find_mail
from spamfilter.sources.items import Message, Unreadable
from tests.sources.making import (
    COMPRESSORS,
    mail,
    mailbox,
    msg_of,
    raws,
    read,
    tar_of,
    tgz_of,
    write,
    zip_of,
)

MESSAGES = [mail(n, random.Random(n).randbytes(20_000).hex().encode() + b"\n") for n in range(9)]
MAILDIR = {
    "cur/1:2,S": mail(1),
    "cur/2:2,ST": mail(2),
    "new/3": mail(3),
    "tmp/4": mail(4),
    "dovecot-uidlist": b"3 V1 N2\n",
    "subscriptions": b"Junk\n",
    ".Junk/cur/5": mail(5),
    ".Trash/cur/6": mail(6),
    "Spam/cur/7": mail(7),
}
ZSTD = COMPRESSORS["zstd"]
compressions = pytest.mark.parametrize("kind", COMPRESSORS)
archivers = pytest.mark.parametrize("pack", [zip_of, tar_of, tgz_of])


@compressions
def test_compression_is_told_by_content(kind):
    assert raws(write("one", COMPRESSORS[kind](mail()))) == [mail()]
    assert raws(write("box", COMPRESSORS[kind](mailbox(MESSAGES)))) == MESSAGES
    assert raws(write("tar", COMPRESSORS[kind](tar_of({"box": mailbox(MESSAGES)})))) == MESSAGES
    assert opener.stored_message(COMPRESSORS[kind](MESSAGES[0])) == MESSAGES[0]


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zstd", "lz4"])
def test_joined_files_are_one_mailbox(kind):
    joined = b"".join(COMPRESSORS[kind](mailbox([raw])) for raw in MESSAGES)
    assert raws(write("box", joined)) == MESSAGES


@compressions
def test_data_cut_short_gives_only_whole_messages_then_says_so(kind):
    packed = COMPRESSORS[kind](mailbox(MESSAGES))
    *whole, fault = raws(write("box", packed[: len(packed) * 3 // 4]))
    assert whole == MESSAGES[: len(whole)]
    assert fault == f"{kind} data cut short"


@compressions
def test_damage_is_named(kind):
    packed = COMPRESSORS[kind](MESSAGES[0])
    (fault,) = raws(write("one", packed[:24] + b"\xff" * 99 + packed[123:]))
    assert fault == f"damaged {kind} data"


@pytest.mark.parametrize(
    ("head", "words"),
    [
        (b"!BDN\1\2\3\4SM\x17\0", "Outlook PST"),
        (b"!BDN\1\2\3\4SO\x24\0", "Outlook OST"),
        (b"\xcf\xad\x12\xfe\xc5\xfd", "DBX"),
        (b"7z\xbc\xaf\x27\x1c\0\4", "7z"),
        (b"Rar!\x1a\x07\1\0", "RAR"),
        (b"2 M1e C65e6ed20\n\1\2N          0000000000000040\n", "doveadm backup"),
        (b"CRYPTED\3\7\2", "mail_crypt"),
        (b"-----BEGIN PGP MESSAGE-----\n", "gpg --decrypt"),
        (b"\1\1\1\1\n", "MMDF"),
        (b"// <!-- <mdb:mork:z v='1.4'/> -->\n", "Thunderbird's index"),
        (mail().decode().encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_format_however_it_is_packed(head, words):
    for pack in (bytes, gzip.compress, lambda content: zip_of({"inner": content})):
        (refusal,) = read(write("file", pack(head + mail())))
        assert words in refusal.reason


@pytest.mark.parametrize("find", [bytearray.index, bytearray.rindex])
def test_an_encrypted_zip_is_refused_once(find):
    packed = bytearray(zip_of({"a": mail(), "b": mail()}))
    packed[find(packed, b"PK\1\2") + 8] |= 1
    assert raws(write("a.zip", packed)) == ["an encrypted zip archive; unpack it with `7z x FILE`"]


def test_outlook_for_macs_archive_is_named():
    (refusal,) = raws(write("a.olm", zip_of({"Local/com.microsoft.__Messages/In/1.xml": b"<a/>"})))
    assert "OLM" in refusal


def test_an_office_document_is_not_an_archive_of_mail():
    assert raws(write("a.docx", zip_of({"[Content_Types].xml": b"<a/>", "b": b""}))) == ["not mail"]


@archivers
def test_each_member_is_named_as_it_can_be_asked_for(pack):
    members = {
        "./top/To: all.eml": mail(1),
        "top/box": mailbox([mail(2), mail(3)]),
        "top/\x1b[2J/受信.gz": gzip.compress(mail(4)),
        "top/x/box:2": mailbox([mail(5), mail(6)]),
    }
    names = ["To: all.eml", "box:1", "box:2", r"\x1b[2J/受信.gz"]
    names += ["x/box:2:1", "x/box:2:2"]
    found = read(write("a:b", pack(members)))
    assert found == [Message(f"a:b:top/{name}", mail(n)) for n, name in enumerate(names, 1)]
    for message in found:
        assert read(message.source) == [message]
    assert list(mail_at([message.source for message in found[::-1]])) == found[::-1]
    assert read("a:b:top/box") == found[1:3]
    assert raws("a:b:top/box:3") == ["no such message in a:b"]
    assert raws("a:b:other") == ["no such member in a:b"]


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_rare_method_of_zip_is_refused_once(method):
    (refusal,) = raws(write("a.zip", zip_of({"a": mail(), "b": mail()}, method)))
    assert refusal.endswith("rare method; unpack it with `7z x FILE`")


@archivers
def test_an_archive_on_standard_input(pack, monkeypatch):
    class Pipe(BytesIO):
        def seekable(self):
            return False

    monkeypatch.setattr(sys, "stdin", TextIOWrapper(Pipe(pack({"a": mail(1), "b": mail(2)}))))
    assert read("-") == [Message("-:a", mail(1)), Message("-:b", mail(2))]


@archivers
@pytest.mark.parametrize("top", ["", "./", "Maildir/", "home/ada/.maildir/"])
def test_an_archived_maildir_gives_only_its_own_live_mail(pack, top):
    write("backup", pack({top + name: raw for name, raw in reversed(MAILDIR.items())}))
    assert raws("backup") == [mail(3), mail(1)]
    assert raws(f"backup:{top.removeprefix('./')}.Junk") == [mail(5)]


@archivers
def test_an_archive_of_one_subfolder_gives_that(pack):
    assert raws(write("junk", pack({"Maildir/.Junk/cur/5": mail(5)}))) == [mail(5)]
    assert raws(write("new", pack({"Maildir/new/5": mail(5)}))) == [mail(5)]


@archivers
def test_an_archive_with_mail_only_in_subfolders_names_one(pack):
    write("backup", pack({"Maildir/cur/": b"", "Maildir/.Junk/cur/5": mail(5)}))
    assert raws("backup")[0].endswith("named one by one, such as backup:Maildir/.Junk")
    for members in ({"a/": b""}, {"Inbox": b"", "a/Sent": b""}):
        assert raws(write("empty", pack(members))) == ["no mail in this archive"]


def test_a_member_with_no_name_is_passed_over():
    assert raws(write("a.tar", tar_of({".": mail(1), "a": mail(2)}))) == [mail(2)]


def test_a_message_that_tar_holds_as_a_link_is_read():
    write("backup", tar_of({".Archive/cur/1": mail(), "cur/2": ".Archive/cur/1"}))
    assert read("backup") == [Message("backup:cur/2", mail())]


@pytest.mark.parametrize("cut", [1024, 1100, 1540])
def test_a_tar_cut_short_gives_its_whole_members_then_says_so(cut):
    first, *faults = raws(write("a.tar", tar_of({"a": mail(1), "b": mail(2)})[:cut]))
    assert first == mail(1)
    assert set(faults) == {"tar archive damaged or cut short"}


def test_a_damaged_member_of_a_zip_does_not_stop_the_rest():
    packed = zip_of({"a": mail("first"), "b": mail(2)}, zipfile.ZIP_STORED)
    found = raws(write("a.zip", packed.replace(b"first", b"worst")))
    assert found == ["zip archive damaged or cut short", mail(2)]


@pytest.mark.parametrize("pack", [None, zip_of, tar_of])
def test_the_index_files_of_clients_are_passed_over(pack):
    members = {
        "Inbox": mailbox([mail(1)]),
        "Inbox.msf": b"// <!-- <mdb:mork:z",
        "Inbox.mozmsgs/1.wdseml": mail(8),
        "Templates": b"",
        "Templates.msf": b"",
        "msgFilterRules.dat": b'version="9"\n',
        "Work.mbox/mbox": mailbox([mail(2)]),
        "Work.mbox/table_of_contents": b"\0\r\xba\xbe",
        "Work.mbox/Info.plist": b"<?xml",
        "Work.mbox/Data/Messages/3.emlx": b"%d\n" % len(mail(3)) + mail(3),
        "Work.mbox/Data/Attachments/3/2/sent on.eml": mail(9),
        "__MACOSX/Work.mbox/mbox": b"\0\5\x16\7",
        "dovecot.index.cache": b"\1\0",
        "dovecot": mailbox([mail(4)]),
        "subscriptions": mailbox([mail(5)]),
    }
    if pack:
        write("top", pack(members))
    for name, content in () if pack else members.items():
        write(f"top/{name}", content)
    assert sorted(raws("top")) == [mail(n) for n in range(1, 6)]


@pytest.mark.parametrize(
    "pack",
    [
        *(COMPRESSORS[kind] for kind in ("gzip", "bzip2", "zstd")),
        lambda box: zip_of({"box": box}),
        lambda box: tgz_of({"box": box}),
        lambda box: zip_of({str(n): gzip.compress(box[:500_000]) for n in range(99)}),
    ],
)
def test_expansion_stops_at_the_limit(pack, monkeypatch):
    monkeypatch.setattr(streams, "FREE_BYTES", 1 << 20)
    monkeypatch.setattr(streams, "MAX_RATIO", 10)
    *whole, fault = raws(write("bomb", pack(mailbox([mail(body=b"a" * 99_000 + b"\n")] * 50))))
    assert len(whole) < 20
    assert fault.startswith("expands past the limit of 1 MiB plus 10 times its size")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (ZSTD(zip_of({"a": mail()})), "zip data inside zstd data; unpack the zstd first"),
        (ZSTD(ZSTD(mail())), "zstd data inside zstd data; unpack the zstd first"),
        (zip_of({"a": tgz_of({"b": mail()})}), "a tar archive inside another"),
        (tar_of({"a": zip_of({"b": mail()})}), "a zip archive inside another"),
    ],
    ids=["zip in zstd", "zstd in zstd", "tar in zip", "zip in tar"],
)
def test_layers_that_nobody_has_are_refused(content, reason):
    (refusal,) = raws(write("file", content))
    assert refusal.startswith(reason)


@archivers
@compressions
def test_a_backup_of_a_compressed_maildir(pack, kind):
    members = {f"cur/{n}": COMPRESSORS[kind](raw) for n, raw in enumerate(MESSAGES)}
    assert raws(write("backup", pack(members))) == MESSAGES


@pytest.mark.parametrize(
    "make",
    [
        *(
            lambda pack=COMPRESSORS[kind]: tgz_of({"a": pack(b"") * 50_000})
            for kind in ("gzip", "bzip2", "xz", "zstd", "lz4")
        ),
        lambda: tgz_of({"a": gzip.compress(b"") + bytes(500_000)}),
        lambda: ZSTD(tar_of({"a": b""})[:512] * 3000),
        lambda: ZSTD(tar_of({"1" * 30_000: b""})),
        lambda: ZSTD(tar_of({f"{n}/" + "a/" * 400: b"" for n in range(9)})),
        lambda: ZSTD(mailbox([mail(body=b"\nFrom here\nNote: on\n" * 3000)])),
    ],
)
def test_what_is_small_but_slow_to_read_counts_towards_the_limit(make, monkeypatch):
    monkeypatch.setattr(streams, "FREE_BYTES", 2 << 20)
    (refusal,) = raws(write("bomb", make()))
    assert refusal.startswith("expands past the limit")


@pytest.mark.parametrize("names", [20_000, 100_000])
def test_a_zip_that_is_all_directory_is_refused(names):
    packed = zip_of({"a": b""})
    start, end = packed.index(b"PK\1\2"), packed.index(b"PK\5\6")
    directory = packed[start:end] * names
    last = packed[end : end + 12] + len(directory).to_bytes(4, "little") + packed[end + 16 :]
    (refusal,) = raws(write("a.zip", packed[:start] + directory + last))
    assert "far more names than content" in refusal


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zstd", "lz4"])
def test_damage_between_joined_files_is_named(kind):
    first, second = (COMPRESSORS[kind](mailbox(MESSAGES[at : at + 4])) for at in (0, 4))
    assert raws(write("box", first + b"?" + second))[-1] == f"damaged {kind} data"


@pytest.mark.parametrize("pack", [zip_of, tgz_of])
def test_an_archive_streams(pack):
    write("large.zip", pack({"box": mailbox(MESSAGES[:1] * 600)}))
    tracemalloc.start()
    matches = sum(item.raw == MESSAGES[0] for item in find_mail("large.zip"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (matches, peak < 12 << 20) == (600, True)


def test_a_numbered_message_of_a_mailbox():
    write("box", mailbox(MESSAGES))
    write("box:2", mail("a file of that name"))
    assert read("box:3") == [Message("box:3", MESSAGES[2])]
    assert raws("box:2") == [mail("a file of that name")]
    assert raws("box:0") == raws("box:10") == ["no such message in box"]
    assert read("gone:1") == [Unreadable("gone:1", "no such file")]
    assert raws(f"{write('one', mail())}:1") == [mail()]


def test_a_mailbox_is_not_searched_again_for_every_number(monkeypatch):
    searches = []
    split = opener.split_mbox
    monkeypatch.setattr(opener, "split_mbox", lambda *data: searches.append(1) or split(*data))
    write("box", mailbox(map(mail, range(100))))
    write("other", mailbox(map(mail, range(100))))
    numbers = random.Random(0).sample(range(100), 100)
    found = mail_at([f"{file}:{n + 1}" for n in numbers for file in ("box", "other")])
    assert [item.raw for item in found] == [mail(n) for n in numbers for _ in range(2)]
    assert len(searches) == 2


def test_places_of_every_kind_may_be_named_together():
    write("a", tgz_of({"box": mailbox([mail(1), mail(2)]), "in/one": mail(3)}))
    places = ["a:box:2", "a:in", "a:box:9", "a:box", "a:box:2", "a:in/one:1", "a:in/one"]
    assert list(mail_at(places)) == [item for place in places for item in read(place)]


@pytest.mark.parametrize("seed", range(5))
def test_damaged_files_never_raise(seed):
    rng = random.Random(seed)
    box = mailbox(map(mail, range(3)))
    files = [pack(box) for pack in (*COMPRESSORS.values(), bytes)]
    files += [zip_of(MAILDIR), tar_of(MAILDIR), msg_of({0x37: "Hello", 0x1000: "text"})]
    for content in map(bytearray, files * 20):
        for _ in range(rng.randrange(1, 5)):
            content[rng.randrange(len(content))] = rng.choice([0, 255, rng.randrange(256)])
        assert read(write("file", content))


def test_classifying_a_message_imports_no_archive_library(trained_db):
    command = [sys.executable, "-X", "importtime", "-m", "spamfilter", "--db", trained_db]
    done = subprocess.run([*command, "classify", write("a.eml", mail())], capture_output=True)
    imported = {line.split("|")[-1].strip() for line in os.fsdecode(done.stderr).splitlines()}
    assert "spamfilter.sources.finding" in imported
    assert not imported & {"tarfile", "zipfile", "lz4", "olefile", "compressed_rtf", "gzip"}
