"""A scratch mailbox and store for `demo --review`, made from the bundled sample."""

import mailbox
import os
from collections import Counter
from datetime import date
from pathlib import Path

from spamfilter.filter import SpamFilter
from spamfilter.mail.identity import identity
from spamfilter.models.tuning import MIN_LESSONS
from spamfilter.settings import Settings
from spamfilter.settings.watch import MailboxSettings, WatchSettings
from spamfilter.sources.finding import find_mail, open_mail
from spamfilter.sources.items import Message
from spamfilter.system.bundled import bundled


def sample_filter(folder: str) -> SpamFilter:
    """Learn some of the sample, and deliver the rest to a Maildir by its verdicts."""
    inbox, sample = mailbox.Maildir(f"{folder}/Maildir"), Path(bundled("corpora/sample"))
    junk = inbox.add_folder("Junk")
    watch = WatchSettings(mailboxes=(MailboxSettings(f"{folder}/Maildir"),))
    spam_filter = SpamFilter(settings=Settings(db=os.path.join(folder, "sample.db"), watch=watch))
    unseen = [path.read_bytes() for path in sorted((sample / "new").iterdir())]
    for label in ("spam", "ham"):
        raws = _mbox(sample / f"{label}.mbox")
        spam_filter.train_many([(raw, label) for raw in raws[:MIN_LESSONS]], teacher="demo")
        unseen += raws[MIN_LESSONS:]
    rows, counts = [], Counter[tuple[str, str, str]]()
    for raw, judgement in zip(unseen, spam_filter.judgements(unseen), strict=True):
        (junk if judgement.is_spam else inbox).add(raw)
        rows.append(judgement.recorded(None, identity=identity(raw)))
        counts["", str(date.today()), judgement.verdict] += 1
    spam_filter.verdicts.add("watch", counts, rows)
    return spam_filter


def _mbox(path: Path) -> list[bytes]:
    opened = (item for found in find_mail(str(path)) for item in open_mail(found))
    return [item.raw for item in opened if isinstance(item, Message)]
