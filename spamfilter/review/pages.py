"""The review page's routes. A GET only reads. A POST acts, and leads on to a page that says so."""

import re
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from itertools import count
from threading import Lock
from typing import Any
from urllib.parse import urlencode

from flask import Blueprint, Flask, abort, current_app, redirect, request, url_for
from werkzeug.exceptions import HTTPException
from werkzeug.wrappers import Response

from spamfilter.errors import SpamFilterError, StoreMissingError
from spamfilter.filter import SpamFilter
from spamfilter.mail.verdict_headers import Judgement
from spamfilter.results import Selection, VerdictQuery
from spamfilter.review import actions
from spamfilter.review.actions import Action
from spamfilter.review.display import templates
from spamfilter.review.mailboxes import Mailboxes, NoMailboxError, Reached
from spamfilter.review.report import LatestFigures
from spamfilter.review.waves import waves
from spamfilter.serve.probe import probe
from spamfilter.settings import is_user_name
from spamfilter.settings.durations import parse_duration

PAGE = 100  # messages
LEAST_SURE = 10  # lines of junked mail on the first page
LESSONS = 25  # of each kind
SENDERS = 200
BUSIEST, BUSIEST_AMONG = 15, 2000  # senders, and the newest verdicts in which they are counted
UNDOABLE = 100  # actions
PROBE_TIMEOUT = 2.0

routes = Blueprint("pages", __name__)


class Served:
    """What lasts from one request to the next."""

    def __init__(self, spam_filter: SpamFilter) -> None:
        self.filter = spam_filter
        self.figures = LatestFigures(spam_filter)
        self.actions: dict[int, Action] = {}
        self.numbers = count(1)
        self.acting = Lock()  # a double click must not move a message twice


def create_app(spam_filter: SpamFilter) -> Flask:
    """Return the application. It trusts its requests, so it must stand behind a `Guard`."""
    templates().globals.update(url_for=url_for, request=request, here=_here)
    templates().globals.update(messages=actions.messages)
    app = Flask(__name__)
    app.extensions["review"] = Served(spam_filter)
    app.register_blueprint(routes)
    return app


@routes.get("/")
def home() -> str:
    spam_filter, waiting = _filter(), VerdictQuery(user=_user(), unreviewed=True)
    if not spam_filter.verdicts.find(VerdictQuery(), 1):
        return _welcome()
    unsure = spam_filter.verdicts.find(waiting._replace(verdict="unsure"), PAGE + 1)
    junked = spam_filter.verdicts.find(waiting._replace(least_sure=True), PAGE // 2)
    return _page(
        "home",
        unsure=unsure[:PAGE],
        has_more=len(unsure) > PAGE,
        junked=waves(junked)[:LEAST_SURE],
        missing=spam_filter.missing,
    )


@routes.get("/mail")
def mail() -> str:
    verdict = _choice(request.args.get("verdict", ""), "", "spam", "unsure", "ham")
    search, before = request.args.get("search", "")[:200], _id(request.args.get("before") or "0")
    found = _filter().verdicts.find(VerdictQuery(search, verdict, _user(), before=before), PAGE + 1)
    older = found[PAGE - 1].id if len(found) > PAGE else None
    return _page("mail", found=found[:PAGE], older=older, search=search, verdict=verdict)


@routes.get("/mail/<id>")
def message(id: str) -> str:
    """The mailbox may be slow, so the text comes only with `?text`, which the script asks for."""
    [past] = _filter().verdicts.find(VerdictQuery(ids=(_id(id),))) or abort(
        404, "That message is no longer in the record."
    )
    shown: dict[str, Any] = {"reading": None, "fault": None}
    if "text" in request.args:
        try:
            with Mailboxes(_filter()) as mailboxes:
                found, _, its_filter = mailboxes.find(past)
            shown.update(
                reading=found.reading, now=its_filter.explain(found.raw), folder=found.folder
            )
        except SpamFilterError as fault:
            shown.update(fault=fault)
    return _page("message", past=past, **shown)


@routes.post("/mail")
def correct() -> Response:
    """A line's own button names its messages. The others apply to those that are ticked."""
    label, *named = request.form["as"].split() or [""]
    ids = tuple(map(_id, (named or request.form.getlist("id"))[: 2 * PAGE]))
    with _state().acting:
        if not (verdicts := _filter().verdicts.find(VerdictQuery(ids=ids))):
            return _done(Action("No message was selected, or it is no longer in the record."))
        if _choice(label, "spam", "ham", actions.SEEN) == actions.SEEN:
            return _done(actions.dismiss(_filter(), verdicts))
        return _done(actions.correct(_filter(), verdicts, label))


@routes.post("/undo")
def undo() -> Response:
    with _state().acting:
        action = _state().actions.get(_id(request.form["action"]), Action())
        return _done(actions.undo(_filter(), action))


@routes.get("/senders")
def senders() -> str:
    search, user = request.args.get("search", "").strip().lower(), _user()
    listed = [each for each in _filter().senders() if user in (None, each.user)]
    recent: dict[str, Counter[str]] = {}
    for past in _filter().verdicts.find(VerdictQuery(user=user), BUSIEST_AMONG):
        if past.has_one_sender and search in past.sender:
            recent.setdefault(past.sender, Counter())[past.verdict] += 1
    return _page(
        "senders",
        search=search,
        listed=[each for each in listed if search in each.entry],
        most=SENDERS,
        busiest=sorted(recent.items(), key=lambda each: -each[1].total())[:BUSIEST],
    )


@routes.post("/senders")
def list_sender() -> Response:
    how = _choice(request.form["how"], "allow", "block", "remove")
    with _state().acting:
        action, entry = actions.list_sender(_users_filter(), request.form["entry"], how)
        offer = {"how": how, "entry": entry, "user": _user() or "", "back": _back()}
        return _done(action, None if how == "remove" else f"senders/mail?{urlencode(offer)}")


@routes.get("/senders/mail")
def offer() -> str:
    """Offer to move the mail that a sender who has just been listed has already sent."""
    found: list[tuple[str, str, Judgement]] = []
    faults: list[SpamFilterError] = []
    with Mailboxes(_filter()) as mailboxes:
        for each in _already_there(mailboxes, faults):
            judgement = each.spam_filter.judgement(each.message.raw)
            found.append((_name_of(each), each.spam_filter.user or "", judgement))
    return _page("offer", found=found, faults=faults, **_offered())


@routes.post("/senders/mail")
def accept_offer() -> Response:
    ticked, label = request.form.getlist("message"), _offered()["label"]
    faults: list[SpamFilterError] = []
    with _state().acting, Mailboxes(_filter()) as mailboxes:
        chosen = (each for each in _already_there(mailboxes, faults) if _name_of(each) in ticked)
        action = actions.refile(_filter(), chosen, label)
        action.failures.update(f"Not changed: {fault}" for fault in faults)
        action.summary = action.summary or "No mail was moved."
        return _done(action)


@routes.get("/lessons")
def lessons() -> str:
    spam_filter, before = _teachers_filter(), _id(request.args.get("before") or "0")
    older = Selection(ids=(0, before - 1) if before else None)
    only_doubtful = "doubtful" in request.args
    doubtful = spam_filter.history.find(older._replace(doubtful=True), LESSONS + 1)
    return _page(
        "lessons",
        doubtful=list(doubtful)[::-1] if only_doubtful or not before else None,
        newest=None if only_doubtful else list(spam_filter.history.find(older, LESSONS + 1))[::-1],
        most=LESSONS,
    )


@routes.post("/lessons")
def change_lesson() -> Response:
    id, how = _id(request.form["id"]), _choice(request.form["as"], "spam", "ham", "nothing")
    with _state().acting:
        return _done(actions.change_lesson(_teachers_filter(), id, how))


@routes.get("/overview")
def overview() -> str:
    spam_filter, daemon = _filter(), _filter().settings.serve
    figures, sections, is_stale = _state().figures.get(fresh="fresh" in request.args)
    return _page(
        "overview",
        made_at=figures.made_at,
        sections=sections,
        is_stale=is_stale,
        mailboxes=list(figures.status.mailboxes),
        daemon=list(probe(daemon, spam_filter.location, PROBE_TIMEOUT)) if daemon.addresses else [],
        newest=spam_filter.verdicts.find(VerdictQuery(), 1),
    )


@routes.app_errorhandler(StoreMissingError)
def _welcome(_: object = None) -> str:
    settings = _filter().settings
    is_set_up = bool(settings.watch.mailboxes or settings.serve.addresses)
    keeps_none = not parse_duration(settings.keep_verdicts)
    return _page("welcome", missing=_filter().missing, is_set_up=is_set_up, keeps_none=keeps_none)


@routes.app_errorhandler(SpamFilterError)
@routes.app_errorhandler(HTTPException)
def _failed(error: SpamFilterError | HTTPException) -> Response | tuple[str, int]:
    if isinstance(error, HTTPException):
        return _page("error", text=error.description), error.code or 500
    if request.method == "POST":
        return _done(Action(failures=Counter([f"Not changed: {error}"])))
    return _page("error", text=f"The page cannot be shown: {error}."), 503


def _offered() -> dict[str, str]:
    how = _choice(request.values["how"], "allow", "block")
    label = "ham" if how == "allow" else "spam"
    return {"how": how, "label": label, "entry": _text(request.values["entry"])}


def _already_there(mailboxes: Mailboxes, faults: list[SpamFilterError]) -> Iterator[Reached]:
    """An entry for everyone reaches each user to whom the record shows that sender's mail."""
    offered, users = _offered(), {_user() or ""}
    if users == {""}:
        theirs = _filter().verdicts.find(VerdictQuery(offered["entry"].lstrip("@")), 10 * PAGE)
        users.update(past.user for past in theirs)
    unlisted: list[SpamFilterError] = []
    for user in sorted(users):
        try:
            yield from mailboxes.from_sender(user, offered["entry"], offered["how"] == "allow")
        except SpamFilterError as fault:
            (unlisted if isinstance(fault, NoMailboxError) else faults).append(fault)
    faults += unlisted[:1] if len(unlisted) == len(users) else []


def _name_of(reached: Reached) -> str:
    """Name a message in a form. A Maildir's file is renamed when its message is read."""
    return sha256(repr(reached.box.target.place).encode() + reached.message.raw).hexdigest()[:32]


def _page(name: str, **values: object) -> str:
    state = _state()
    number = request.args.get("done", 0, int)
    undoable = [n for n, action in list(state.actions.items()) if action.undoing]
    return (
        templates()
        .get_template(f"{name}.html")
        .render(
            values,
            action=state.actions.get(number),
            action_number=number,
            last_undoable=max(undoable, default=None),
            only_user=state.filter.user,
            user=_user(),
            back=_back(),
        )
    )


def _done(action: Action, to: str | None = None) -> Response:
    state = _state()
    state.actions[number := next(state.numbers)] = action
    state.actions.pop(number - UNDOABLE, None)
    to = _back() if to is None else to
    return redirect(f"{request.script_root}/{to}{'&' if '?' in to else '?'}done={number}", 303)


def _here() -> str:
    """This page, relative to the root and without its notice, as a place to come back to."""
    query = {name: value for name, value in request.args.items() if name not in ("done", "text")}
    return request.path[1:] + (f"?{urlencode(query)}" if query else "")


def _back() -> str:
    """The page of ours that a form or a link asks to return to."""
    back = request.values.get("back", "")
    return back if re.fullmatch(r"([a-z]+(/\w+)?)?(\?[!-~]*)?", back, re.ASCII) else ""


def _state() -> Served:
    state: Served = current_app.extensions["review"]
    return state


def _filter() -> SpamFilter:
    return _state().filter


def _user() -> str | None:
    """Whose mail is asked for. With --user, there is no choice."""
    if own := _filter().user:
        return own
    name = request.values.get("user", "").strip()
    return _filter().for_user(name).user if is_user_name(name) else None


def _users_filter() -> SpamFilter:
    return _filter().for_user(user) if (user := _user()) else _filter()


def _teachers_filter() -> SpamFilter:
    """A user's lessons are in their own model or, if they have none, in the shared one."""
    own = _users_filter()
    if own.user and not list(own.history.find(Selection(), 1)):
        return own.for_user(own.user, personal=False)
    return own


def _id(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) < 18 else abort(400)


def _text(text: str) -> str:
    return text if text and text.isprintable() else abort(400)


def _choice(text: str, *allowed: str) -> str:
    return text if text in allowed else abort(400)
