"""The report as one HTML page, which loads nothing and runs nothing."""

import time
from base64 import b64encode
from collections.abc import Iterable, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files

from spamfilter.rates import Rate
from spamfilter.report import charts
from spamfilter.report.figures import LABELS, Figures, calendar, errors, stretches, verdicts
from spamfilter.terminal import printable

_LEGEND = '<p class="legend"><span class="ham">ham</span> <span class="spam">spam</span></p>'
_TOO_FEW = '<p class="empty">Too few lessons have been scored yet.</p>'
_WRONG = {"ham": "Ham that leaned to spam", "spam": "Spam that leaned to ham"}


class _Html(str):
    """Markup of our own. Any other string is text, and is escaped where it enters the page."""


def render(figures: Figures) -> str:
    """Return the page."""
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    whose = f"Lessons of {figures.user}" if figures.user else "The shared model"
    sections = (_tiles, _lessons, _errors, _scores, _words, _corrections, _health)
    body = "\n".join(section(figures) for section in sections)
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>spamfilter report</title>
<style>{style}</style>
</head>
<body>
<header><h1>spamfilter report</h1><p>{_text(whose)} · {_when(figures.made_at)}</p></header>
<main>
{body}
</main>
</body>
</html>
"""


def _tiles(figures: Figures) -> str:
    spam, ham = (figures.lessons[label] for label in LABELS)
    on_spam, on_ham = (verdicts(group.log_odds, figures.thresholds) for group in (spam, ham))
    wrong = zip(errors("spam", spam.log_odds), errors("ham", ham.log_odds), strict=True)
    rates = {
        "Ham junked": on_ham["spam"],
        "Spam caught": on_spam["spam"],
        "Errors at even odds": Rate(*map(sum, wrong)),
    }
    sizes = len(spam.times), len(ham.times)
    tiles = [("Lessons", f"{sum(sizes):,}", "{:,} spam, {:,} ham".format(*sizes))]
    for name, rate in rates.items():
        detail = f"95%: {_interval(rate)}" if rate.trials else "too few lessons"
        tiles.append((name, _share(rate), detail))
    cells = "".join("<div><h2>{}</h2><b>{}</b><p>{}</p></div>".format(*tile) for tile in tiles)
    return f'<div class="tiles">{cells}</div>'


def _lessons(figures: Figures) -> str:
    days, starts, counts = calendar(figures.lessons, figures.made_at)
    period = "day" if days == 1 else "week" if days == 7 else f"{days // 7} weeks"
    return _section(
        "Lessons over time",
        f"Messages taught in each {period}, among those that the store still keeps.",
        _LEGEND + _wide(charts.lessons_chart(starts, counts["spam"], counts["ham"])),
    )


def _errors(figures: Figures) -> str:
    halves, rows = [], []
    for label, title in _WRONG.items():
        runs = stretches(label, figures.lessons[label])
        chart = charts.errors_chart(label, runs) if runs else _TOO_FEW
        halves.append(f"<div><h3>{title}</h3>{chart}</div>")
        for first, began, ended, rate in runs:
            counts = (f"{number:,}" for number in (first, rate.trials, rate.events))
            rows.append((label, _when(began), _when(ended), *counts, _share(rate), _interval(rate)))
    heads = ("Class", "From", "To", "First", "Lessons", "Errors", "Share", "95% interval")
    table = f"<details><summary>Figures</summary>{_table(heads, rows, 'tttnnnnn')}</details>"
    return _section(
        "Errors over time",
        "Each message was scored before it was learned. A line is the error in one run of"
        " lessons, and its box is the 95% credible interval. If you teach mostly the filter's"
        " mistakes, these figures are worse than it does on all your mail.",
        f'<div class="halves">{"".join(halves)}</div>{table if rows else ""}',
    )


def _scores(figures: Figures) -> str:
    scores = {label: figures.lessons[label].log_odds for label in ("ham", "spam")}
    shares = {label: verdicts(values, figures.thresholds) for label, values in scores.items()}
    rows = [
        (label, *(f"{rate.events:,} · {_share(rate)} ({_interval(rate)})" for rate in of.values()))
        for label, of in shares.items()
        if of["spam"].trials
    ]
    content = _TOO_FEW
    if rows:
        content = _LEGEND + _wide(charts.scores_chart(scores, figures.thresholds))
        content += _table(("Taught as", "Judged ham", "Unsure", "Judged spam"), rows, "tnnn")
    return _section(
        "Scores",
        "The adaptive model's log-odds for each message before it was learned, with today's"
        " scale and thresholds. Brackets hold 95% credible intervals.",
        content,
    )


def _words(figures: Figures) -> str:
    most = max((abs(w.strength) for words in figures.words.values() for w in words), default=1)
    halves = []
    for label in ("ham", "spam"):
        rows = [
            (text, f"{ham:,}", f"{spam:,}", _Html(charts.bar(label, abs(strength) / most)))
            for text, spam, ham, strength in figures.words[label]
        ]
        table = _table(("Word", "In ham", "In spam", "Strength"), rows, "wnnt")
        halves.append(f"<div><h3>For {label}</h3>{table}</div>")
    return _section(
        "Strongest words",
        "The words that best tell the two classes apart, and how many messages held each.",
        f'<div class="halves">{"".join(halves)}</div>',
    )


def _corrections(figures: Figures) -> str:
    rows = [
        (
            str(lesson.id),
            _when(lesson.taught_at),
            _badge(lesson.label),
            "–" if lesson.log_odds is None else f"{lesson.log_odds:+.1f}",
            f"{lesson.teacher} ({lesson.author})" if lesson.author else lesson.teacher,
            lesson.sender or "–",
            lesson.subject or "–",
        )
        for lesson in figures.corrections
    ]
    heads = ("Id", "When", "Now", "Score", "Taught by", "Sender", "Subject")
    return _section(
        "Recent corrections",
        "Messages that were moved to the other class, or taught as mistakes. Newest first.",
        _table(heads, rows, "nttntmm"),
    )


def _health(figures: Figures) -> str:
    status = figures.status
    newest = (int(group.times.max()) for group in figures.lessons.values() if len(group.times))
    facts = {
        "store": f"{status.store} ({status.size / 1e6:,.1f} MB)",
        "last lesson": _when(max(newest, default=None)),
        "last retraining": _when(status.last_retraining),
    }
    rows = [(name, "", text) for name, text in facts.items()]
    for check, level, text, fix in figures.health:
        rows.append((check, _badge(level), f"{text}. Fix: {fix}" if fix else text))
    return _section(
        "Health",
        "These are the quick checks. <code>spamfilter doctor</code> also checks the store's"
        " integrity, every count, and the daemon.",
        _table(("Check", "State", "Detail"), rows, "ttm"),
    )


def _section(title: str, lead: str, content: str) -> str:
    return f'<section><h2>{title}</h2><p class="lead">{lead}</p>{content}</section>'


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]], kinds: str) -> str:
    """Return a table. Each column's kind is n (number), t (short text), w (word) or m (mail)."""

    def row(tag: str, cells: Sequence[str]) -> str:
        pairs = zip(kinds, cells, strict=True)
        return f"""<tr>{"".join(f'<{tag} class="{k}">{_text(c)}</{tag}>' for k, c in pairs)}</tr>"""

    body = "\n".join(row("td", cells) for cells in rows)
    if not body:
        return '<p class="empty">None yet.</p>'
    return _wide(f"<table><thead>{row('th', heads)}</thead><tbody>{body}</tbody></table>")


def _wide(content: str) -> str:
    return f'<div class="wide">{content}</div>'


def _badge(name: str) -> _Html:
    return _Html(f'<span class="badge {_text(name)}">{_text(name)}</span>')


def _text(text: str) -> str:
    return text if isinstance(text, _Html) else escape(printable(text))


def _share(rate: Rate) -> str:
    return f"{rate.share:.2%}" if rate.trials else "–"


def _interval(rate: Rate) -> str:
    return "{:.2%} to {:.2%}".format(*rate.interval())


def _when(seconds: int | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if seconds else "never"
