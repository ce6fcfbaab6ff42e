"""What a check of the store finds, and the quick checks that `doctor` and the report share."""

import os
import pwd
import shlex
import stat
from collections.abc import Iterator
from typing import Literal, NamedTuple

from spamfilter.models.verdicts import missing
from spamfilter.store.cache import snapshot_of
from spamfilter.store.ledger import Totals
from spamfilter.store.reader import SHARED, State

MAX_IMBALANCE = 10  # lessons of one class for each of the other


class Finding(NamedTuple):
    """The outcome of one check. A note is worth knowing; a fault needs its fix."""

    check: str
    level: Literal["ok", "note", "fault"]
    text: str
    fix: str | None = None


def file_permissions(target: str) -> list[Finding]:
    """Check that a SQLite store, its log and its folder are open to us and closed to others."""
    path = os.path.realpath(target)
    found = list(_permission_faults(path))
    mode = stat.S_IMODE(os.stat(path).st_mode)
    text = f"mode {mode:04o}, owned by {_account(path)}"
    return found or [Finding("permissions", "ok", text)]


def balance(layers: list[State]) -> Finding:
    """Check that the shared model, with a user's on top, has enough of each class."""
    spam, ham = (snapshot := snapshot_of(layers))[:2]
    text = f"{spam:,} spam and {ham:,} ham"
    if layers[-1].owner != SHARED:
        text += ", with the shared lessons"
    if lacking := missing(snapshot):
        return Finding("balance", "note", f'{text}: every verdict is "unsure"', f"train {lacking}")
    if max(spam, ham) > MAX_IMBALANCE * min(spam, ham):
        scarce = "spam" if spam < ham else "ham"
        return Finding("balance", "note", f"{text}: {scarce} is scarce", f"train more {scarce}")
    return Finding("balance", "ok", text)


def pending(lessons: int) -> list[Finding]:
    """Note any lessons that wait to be counted."""
    text = f"{lessons:,} not yet counted: training is under way, or was interrupted"
    return [Finding("lessons", "note", text, "spamfilter retrain")] if lessons else []


def totals_agree(state: State, totals: Totals) -> bool:
    """Whether a model has counted as many messages as its ledger says."""
    return (state.spam, state.ham) == (totals.spam, totals.ham)


def _permission_faults(path: str) -> Iterator[Finding]:
    def fault(text: str, fix: str) -> Finding:
        return Finding("permissions", "fault", text, fix)

    folder, owner = os.path.dirname(path), os.stat(path).st_uid
    is_shut_out = os.geteuid() not in (0, owner) and not os.access(path, os.R_OK | os.W_OK)
    if owner == 0 and os.stat(folder).st_uid != 0:  # as when root gives a daemon its first lessons
        account = _account(folder)
        text = f"the store belongs to root, but its folder belongs to {account}"
        fix = f"as root, run chown -h {account} {shlex.quote(path)}*"
        yield Finding("permissions", "fault" if is_shut_out else "note", text, fix)
    elif is_shut_out:
        account = _account(path)
        yield fault(f"the store belongs to {account}", f"run spamfilter as {account}")
    if is_shut_out:
        return
    if not os.access(folder, os.W_OK):
        is_ours = os.stat(folder).st_uid == os.geteuid()
        fix = f"chmod u+w {shlex.quote(folder)}" if is_ours else "move the store to your own folder"
        yield fault(f"SQLite cannot make its log in {folder}", fix)
    for file in (path, f"{path}-wal", f"{path}-shm"):
        try:
            about = os.stat(file)
        except FileNotFoundError:
            continue
        private = f"chmod 600 {shlex.quote(file)}"
        if about.st_uid != owner:
            text = f"{file} belongs to another user, which can lock the store's owner out"
            yield fault(text, f"chown {_account(path)} {shlex.quote(file)}")
        elif about.st_mode & 0o600 != 0o600:
            yield fault(f"{file} is read-only or closed to its owner", private)
        elif about.st_mode & 0o006:
            yield fault(f"{file} is open to every user, and the store holds mail", private)
        elif about.st_mode & 0o060:
            yield Finding("permissions", "note", f"{file} is open to its group", private)


def _account(path: str) -> str:
    owner = os.stat(path).st_uid
    try:
        return pwd.getpwuid(owner).pw_name
    except KeyError:
        return str(owner)
