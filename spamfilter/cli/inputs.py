"""The mail that a command's arguments name."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import click

from spamfilter.cli.output import complain
from spamfilter.errors import InputError
from spamfilter.settings.watch import PASSWORD_VARIABLE, MailboxSettings
from spamfilter.sources.finding import NamedMessages, find_mail, open_mail, read_index
from spamfilter.sources.items import Found, Message, Opened, Unreadable


class _UncheckedPath(click.Path):
    """Paths are checked as they are read, so that one bad path does not stop the rest."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value


PATH = _UncheckedPath()

_SEVERAL = "PATH..."
_LOGIN = "spamfilter.login"  # where the context keeps the options for IMAP


def login_options(**common: Any) -> list[click.Parameter]:
    """Return the options that say how to log in to an IMAP account."""
    variable = f"The variable that holds it.  [default: {PASSWORD_VARIABLE}]"
    return [
        click.Option(
            [name], metavar=metavar, is_flag=not metavar, default=None, help=text, **common
        )
        for name, metavar, text in (
            ("--password-command", "COMMAND", "Prints the IMAP password or token."),
            ("--password-file", "FILE", "Holds the password or token."),
            ("--password-env", "NAME", variable),
            ("--oauth2", None, "Log in with an OAuth2 access token."),
            ("--ca-file", "FILE", "Trust these certificates, not the system's."),
        )
    ]


class MailCommand(click.Command):
    """A command whose paths may be IMAP URLs, with the options that those need."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params += login_options(expose_value=False, callback=_keep_for_login)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Mark where the options end, as click's search for more takes quadratic time."""
        end = 2 + max((at for at, arg in enumerate(args) if _is_option(arg)), default=-2)
        if end < len(args) and "--" not in args:
            args = [*args[:end], "--", *args[end:]]
        return super().parse_args(ctx, args)


class LabelledCommand(MailCommand):
    """A command that takes `--spam PATH... --ham PATH...` and `--index FILE`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params[:0] = [
            click.Option([name], type=PATH, multiple=True, metavar=metavar, help=text)
            for name, metavar, text in (
                ("--spam", _SEVERAL, "Spam: messages, mboxes, Maildirs, folders, archives or -."),
                ("--ham", _SEVERAL, "Good mail, likewise."),
                ("--index", "FILE", "A file with lines of 'spam PATH' or 'ham PATH'."),
            )
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Gather the paths after each option here, as click's options take a fixed number."""
        takers = [param.opts[0] for param in self.params if param.metavar == _SEVERAL]
        given: list[tuple[str, list[str]]] = []
        for_click: list[str] = []
        current = for_click
        for arg in args:
            name, has_value, value = arg.partition("=")
            if name in takers:
                current = [value] if has_value else []
                given.append((name, current))
                continue
            if _is_option(arg):
                current = for_click
            current.append(arg)
        ctx.allow_extra_args = True  # so that the complaint can say what is missing
        unlabelled = super().parse_args(ctx, for_click)
        if ctx.resilient_parsing:  # the shell is completing a word
            return unlabelled
        for name, paths in given:
            if not paths:
                raise click.UsageError(f"{name} needs at least one path", ctx)
            ctx.params[name.removeprefix("--")] += tuple(paths)
        if unlabelled:
            hint = "put --spam before it, or --ham if it is good mail"
            raise click.UsageError(f"{unlabelled[0]!r} has no label: {hint}", ctx)
        if sum(paths.count("-") for _, paths in given) > 1:
            raise click.UsageError("standard input (-) can be read only once", ctx)
        return []


def labelled_mail(
    spam: Sequence[str], ham: Sequence[str], index: Sequence[str]
) -> Iterator[tuple[Found, str]]:
    """Return the mail of a LabelledCommand. A faulty index fails before any mail is read."""
    paths = labelled_paths(spam, ham, index)
    if not paths:
        raise click.UsageError("name some mail with --spam, --ham or --index")
    return lessons_at(paths)


def labelled_paths(
    spam: Sequence[str], ham: Sequence[str], index: Sequence[str]
) -> list[tuple[str, str]]:
    """Return each label and path that a LabelledCommand names."""
    paths = [("spam", path) for path in spam] + [("ham", path) for path in ham]
    return paths + [line for file in index for line in read_index(file)]


def lessons_at(
    paths: Sequence[tuple[str, str]], attached: bool = False
) -> Iterator[tuple[Found, str]]:
    """Yield the mail that each label and path can teach, with that label."""
    # `classify` has no use for these.
    from spamfilter.sources.labelled import attached_messages, find_lessons

    named = NamedMessages(path for _, path in paths)
    for label, path in paths:
        mail: Iterator[Found]
        if not _is_url(path):
            mail = find_lessons(path, label, attached, complain, named)
        else:
            mail = attached_messages(_on_server(path)) if attached else _on_server(path)
        for found in mail:
            yield found, label


def mail_at(paths: Sequence[str]) -> Iterator[Found]:
    """Find the mail at some paths and IMAP URLs."""
    named = NamedMessages(paths)
    for path in paths:
        yield from _on_server(path) if _is_url(path) else find_mail(path, named=named)


def messages(paths: Sequence[str], skipped: Callable[[Unreadable], None]) -> Iterator[Message]:
    """Yield each message at these paths."""
    for item in (item for found in mail_at(paths) for item in open_mail(found)):
        if isinstance(item, Message):
            yield item
        else:
            skipped(item)


def one_message(path: str) -> bytes:
    """Return the only message at a path."""

    def refuse(unreadable: Unreadable) -> None:
        raise InputError(f"{unreadable.source}: {unreadable.reason}")

    found = messages([path], refuse)
    first = next(found, None)
    if first is None:
        raise InputError(f"{path}: holds only deleted mail")
    if next(found, None):
        raise InputError(f"{path} holds several messages; name one, such as {first.source}")
    return first.raw


def _is_option(arg: str) -> bool:
    return arg.startswith("-") and arg != "-"


def _is_url(path: str) -> bool:
    return path.lower().startswith(("imap://", "imaps://"))


def _keep_for_login(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        ctx.meta.setdefault(_LOGIN, {})[option.name] = value


def _on_server(url: str) -> Iterator[Opened]:
    from spamfilter.watch.access import imap_mail

    ctx = click.get_current_context()
    login = MailboxSettings(**ctx.meta.get(_LOGIN, {}))
    return imap_mail(url, login, ctx.obj.settings().watch, complain)
