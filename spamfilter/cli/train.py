"""`spamfilter train`."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

import click

from spamfilter.cli.inputs import PATH, LabelledCommand, labelled_paths, lessons_at, messages
from spamfilter.cli.options import Options
from spamfilter.cli.output import Skipped, progress_bars
from spamfilter.results import Tally
from spamfilter.sources.finding import open_mail
from spamfilter.sources.items import Found, Unreadable
from spamfilter.sources.labelled import find_takeout
from spamfilter.system.parallel import cores
from spamfilter.system.terminal import printable

if TYPE_CHECKING:
    from spamfilter.filter import SpamFilter


@click.command("train", cls=LabelledCommand)
@click.option(
    "--takeout",
    type=PATH,
    multiple=True,
    metavar="PATH...",
    help="A Google Takeout of Gmail, packed or not. Its labels say which mail is spam.",
)
@click.option(
    "--sent",
    type=PATH,
    multiple=True,
    metavar="PATH...",
    help="Mail that you wrote. Its recipients, and replies to it, are never junked.",
)
@click.option(
    "--attached",
    is_flag=True,
    help="Learn the messages that are attached to these, as when spam is forwarded to you.",
)
@click.option("--shared", is_flag=True, help="Teach everyone from the mail of the --user.")
@click.pass_obj
def command(
    options: Options,
    /,
    takeout: tuple[str, ...],
    sent: tuple[str, ...],
    attached: bool,
    shared: bool,
    **mail: tuple[str, ...],
) -> None:
    """Learn from mail that you have sorted.

    A message counts once, however often it is trained. Training it with the other label
    moves it. The order of the classes does not matter.

    \b
    Example:
      spamfilter train --spam ~/Maildir/.Junk --ham ~/Maildir archive.mbox.gz
      spamfilter train --sent ~/Maildir/.Sent
      spamfilter train --takeout takeout.zip
      spamfilter train --attached --spam ~/Maildir/.Reported
    """
    if attached and takeout:
        raise click.UsageError("--attached cannot go with --takeout")
    paths = labelled_paths(**mail)
    if not (paths or takeout or sent):
        raise click.UsageError("name some mail with --spam, --ham, --index, --takeout or --sent")
    skipped = Skipped()
    from spamfilter.filter import SpamFilter

    settings = options.settings()
    if shared:
        if settings.user is None:
            raise click.UsageError("--shared needs --user, to say whose mail this is")
        settings = settings._replace(teachers=(settings.user,))
    with SpamFilter(settings=settings) as spam_filter:
        if sent:
            used = spam_filter.train_sent(message.raw for message in messages(sent, skipped))
            print(f"{printable(spam_filter.location)}: learned the recipients of {used} sent")
        if paths or takeout:
            # Gmail's labels are inferred, so that they never overrule the owner's.
            tallies = [_teach(spam_filter, _takeout(p), skipped, inferred=True) for p in takeout]
            if paths:
                tallies.append(_teach(spam_filter, lessons_at(paths, attached), skipped))
            _report(spam_filter, Tally(*map(sum, zip(*tallies, strict=True))))
    skipped.fail_if_any()


def _teach(
    spam_filter: "SpamFilter",
    lessons: Iterator[tuple[Found, str]],
    skipped: Skipped,
    inferred: bool = False,
) -> Tally:
    first = [(m, label) for found, label in islice(lessons, 2) for m in open_mail(found)]
    with progress_bars() as progress:
        return spam_filter.train_many(
            chain(first, lessons),
            teacher="train",
            inferred=inferred,
            correction=len(first) == 1 and not inferred and _is_misjudged(spam_filter, *first[0]),
            workers=cores(),
            on_unreadable=skipped,
            progress=progress,
        )


def _report(spam_filter: "SpamFilter", tally: Tally) -> None:
    if (missing := spam_filter.missing) and tally.unreadable < sum(tally):
        print(f'Verdicts stay "unsure" until it has learned {missing}.')
    status = spam_filter.status()
    print(
        f"{printable(spam_filter.location)}: {tally.new} new, {tally.moved} moved,"
        f" {tally.known} already known, {tally.unreadable} unreadable;"
        f" {status.spam} spam and {status.ham} ham in all"
    )


def _is_misjudged(spam_filter: "SpamFilter", found: Found, label: str) -> bool:
    """Someone who teaches a single message that is filed wrongly is making a correction."""
    [judged] = spam_filter.classify_mail([found])
    if isinstance(judged, Unreadable) or spam_filter.missing:
        return False
    return (judged[1].verdict == "spam") != (label == "spam")


def _takeout(path: str) -> Iterator[tuple[Found, str]]:
    passed_over: Counter[str] = Counter()
    yield from find_takeout(path, passed_over)
    if passed_over:
        counts = ", ".join(f"{n} in {kind.title()}" for kind, n in passed_over.most_common())
        print(f"{printable(path)}: passed over {counts}", flush=True)
