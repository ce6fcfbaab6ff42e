import hashlib
import io
import tarfile

import pytest

from corpora import fetch_spamassassin as fetch
from spamfilter.sources.finding import read_index

# In order of arrival, which is not the order of their names, Date headers or local times.
MESSAGES = {
    "spam-2/00009.ab": b"From a@example.com  Thu Aug  1 12:00:00 2002\n"
    b"Received: by mx.example.org;\n\tThu, 1 Aug 2002 12:00:00 +0900\n"
    b"Received: by forged.example.net; Tue, 1 Jan 2030 00:00:00 +0000\n"
    b"Date: Tue, 1 Jan 2030 00:00:00 +0000\n\ncaf\xe9\r\n",
    "hard-ham-1/00005.cd": b"Received: by caf\xe9.example.org\n"
    b"Received: by mx.example.org; Thu, 1 Aug 2002 08:00:00 -0000\n\ntext\n",
    "easy-ham-1/00002.ef": b"Date: Fri, 2 Aug 2002 08:00:00 +0000\n\ntext\n",
    "easy-ham-1/00001.01": b"Date: some day\n\ntext\n",
}


@pytest.fixture
def archive(tmp_path):
    files = {f"package/data/{name}.txt": raw for name, raw in sorted(MESSAGES.items())}
    files["package/data/spam-2/00009.ab.json"] = b"{}"
    files["package/data/spam-2/../../../../00001.ab.txt"] = b"outside"
    path = tmp_path / "corpus.tgz"
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
        link = tarfile.TarInfo("package/data/spam-2/00010.ab.txt")
        link.type, link.linkname = tarfile.SYMTYPE, "00009.ab.txt"
        tar.addfile(link)
    return path


def digest(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_the_index_is_in_arrival_order_and_mail_is_unaltered(archive, tmp_path):
    folder = tmp_path / "corpus"
    for _ in range(2):
        assert fetch.unpack(archive, digest(archive), folder) == {"spam": 1, "ham": 3}
    paths = [folder / f"{name}.eml" for name in MESSAGES]
    labels = ["spam", "ham", "ham", "ham"]
    assert list(read_index(str(folder / "index"))) == list(
        zip(labels, map(str, paths), strict=True)
    )
    assert [path.read_bytes() for path in paths] == list(MESSAGES.values())


def test_links_and_stray_names_are_not_written(archive, tmp_path):
    folder = tmp_path / "a/b/c/corpus"
    fetch.unpack(archive, digest(archive), folder)
    written = {path for path in tmp_path.rglob("*") if not path.is_dir()}
    assert written == {archive, folder / "index", *(folder / f"{name}.eml" for name in MESSAGES)}


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (None, "npm is needed"),
        ("exit 1", "npm could not download"),
        ("echo other > corpus.tgz", "SHA-256"),
    ],
)
def test_a_failed_download_says_why_and_writes_nothing(script, complaint, tmp_path, monkeypatch):
    if script:
        (tmp_path / "npm").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SystemExit, match=complaint):
        fetch.main([str(tmp_path / "corpus")])
    assert not (tmp_path / "corpus").exists()
