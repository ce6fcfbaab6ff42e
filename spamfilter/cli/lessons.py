"""`spamfilter history` and `forget`: listing lessons, and taking them back."""

import json
import re
import time
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from spamfilter.cli.inputs import PATH, MailCommand, messages
from spamfilter.cli.options import Options, limit_option
from spamfilter.cli.output import Skipped, complain
from spamfilter.errors import InputError, SettingsError
from spamfilter.results import PastLesson, Selection, Undone
from spamfilter.settings.durations import parse_duration
from spamfilter.system.terminal import printable, when

Range = tuple[int, int]

_EVERY_ID = 0, 10**18 - 1
_ROW = "{:>7}  {:<16}  {:<5} {:>7}  {:<20}  {}"


def _range(text: str) -> Range:
    found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", text.strip())
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise ValueError(f"{text!r} is not an id such as 17, or a rising range such as 17-25")
    return int(found[1]), int(found[2] or found[1])


def _moment(text: str) -> int:
    try:
        return int(max(0, time.time() - parse_duration(text)))
    except SettingsError:
        try:
            return int(datetime.fromisoformat(text.strip()).timestamp())
        except ValueError:
            raise ValueError(f"write an age like 7d or a date like 2026-01-31: {text!r}") from None


@click.command("history")
@limit_option
@click.option("--since", type=_moment, metavar="WHEN", help="An age such as 7d, or 2026-01-31.")
@click.option("--label", type=click.Choice(["spam", "ham"], False), help="Only this class.")
@click.option("--teacher", metavar="NAME", help="Only what this command or action taught.")
@click.option("--author", metavar="NAME", help="Only what this user taught the shared model.")
@click.option("--search", metavar="TEXT", help="Only mail with this in its sender or subject.")
@click.option(
    "--corrections", "correction", flag_value=True, default=None, help="Only corrections."
)
@click.option(
    "--doubtful", flag_value=True, default=None, help="Only lessons that the others contradict."
)
@click.option("--ids", type=_range, metavar="FROM-TO", help="Only this range, or this one id.")
@click.option(
    "--undo",
    type=_range,
    is_flag=False,
    flag_value="{}-{}".format(*_EVERY_ID),
    metavar="[FROM-TO]",
    help="Take back this range, or all that the other options select.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines.")
@click.pass_obj
def history(
    options: Options,
    /,
    limit: int,
    ids: Range | None,
    undo: Range | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """List what has been taught, or undo some of it.

    Each line is a lesson: one message that was taught as spam, or as good mail (ham). The newest
    is last. The score is the log-odds that all the other lessons give the message. A correction is
    marked with *, and an inferred label with ?. With --user, only that user's lessons show.

    Undoing a lesson forgets its message, or brings back the label that the lesson replaced.

    \b
    Example:
      spamfilter history --since 7d --label ham
      spamfilter history --undo 120-135
      spamfilter history --author mallory --since 1d --undo
    """
    if ids and undo:
        raise click.UsageError("give --ids to look, or --undo to forget, but not both")
    if undo == _EVERY_ID and not any(value is not None for value in filters.values()):
        raise click.UsageError("--undo needs a range, or an option such as --author")
    selection = Selection(ids=undo or ids, **filters)
    with options.open() as spam_filter:
        if undo:
            _print_undone(spam_filter.location, spam_filter.history.undo(selection), as_json)
            return
        shown = 0
        for lesson in spam_filter.history.find(selection, limit):
            if not (shown or as_json):
                print(_ROW.format("id", "when", "label", "score", "taught by", "sender | subject"))
            print(json.dumps(lesson._asdict()) if as_json else _line(lesson))
            shown += 1
    if not shown:
        complain("no lessons to show")


def _line(lesson: PastLesson) -> str:
    label = lesson.label + ("*" if lesson.correction else "?" if lesson.inferred else "")
    score = "-" if lesson.log_odds is None else f"{lesson.log_odds:+.1f}"
    teacher = f"{lesson.teacher} ({lesson.author})" if lesson.author else lesson.teacher
    text = f"{lesson.sender or '-'} | {lesson.subject or '-'}"
    if lesson.subject is None:
        text = "(damaged; run spamfilter doctor)"
    return printable(_ROW.format(lesson.id, when(lesson.taught_at), label, score, teacher, text))


def _print_undone(location: str, undone: list[Undone], as_json: bool) -> None:
    if not undone:
        raise InputError("no such lessons, so nothing was forgotten; `history` lists the ids")
    if as_json:
        print(json.dumps({"forgotten": [each.id for each in undone]}))
        return
    print(f"{printable(location)}: {len(undone)} forgotten")
    if restored := sum(each.has_label for each in undone):
        print(f"Messages that have their earlier label again: {restored}.")


@click.command("forget", cls=MailCommand)
@click.argument("paths", type=PATH, nargs=-1, metavar="PATH...")
@click.option("--everything", is_flag=True, help="Remove all the data of the --user instead.")
@click.pass_obj
def forget(options: Options, paths: tuple[str, ...], everything: bool) -> None:
    """Unlearn messages, and erase their text from the store.

    \b
    Example:
      spamfilter forget message.eml
      spamfilter --user alice forget --everything
    """
    if bool(paths) == everything:
        raise click.UsageError("name some mail, or else give --everything")
    skipped = Skipped()
    named = 0

    def raws() -> Iterator[bytes]:
        nonlocal named
        for message in messages(paths, skipped):
            named += 1
            yield message.raw

    with options.open() as spam_filter:
        forgotten = spam_filter.forget_user() if everything else spam_filter.forget_many(raws())
        unknown = "" if everything else f", {named - forgotten} not known"
        print(f"{printable(spam_filter.location)}: {forgotten} forgotten{unknown}")
    skipped.fail_if_any()
