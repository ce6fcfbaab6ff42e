"""The report: one HTML page, which loads nothing and runs nothing. It is also the overview."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment

from spamfilter.review import charts
from spamfilter.review.figures import calendar, errors, recent_days, stretches, verdicts
from spamfilter.review.templating import environment
from spamfilter.stats.conjugate import Rate
from spamfilter.upkeep.overview import Figures

_OUTCOMES = ("ham", "unsure", "spam", "errors")


def render(figures: Figures) -> str:
    """Return the whole page."""
    jinja = environment()
    style = files(__package__).joinpath("static/page.css").read_text("utf-8")
    return jinja.get_template("report.html").render(
        figures._asdict(),
        style=style,
        style_digest=b64encode(sha256(style.encode()).digest()).decode(),
        sections=render_sections(jinja, figures),
    )


def render_sections(jinja: Environment, figures: Figures) -> str:
    """Return the charts and tables, as HTML."""
    lessons = {label: figures.lessons[label] for label in ("ham", "spam")}
    scores = {label: group.log_odds for label, group in lessons.items()}
    days, starts, counts = calendar(figures.lessons, figures.made_at)
    recent = recent_days(figures.judged, figures.made_at)
    judged = {kind: [getattr(day, kind) for day in recent] for kind in _OUTCOMES}
    return jinja.get_template("figures.html").render(
        figures._asdict(),
        charts=charts,
        scores=scores,
        verdicts={label: verdicts(scores[label], figures.thresholds) for label in scores},
        errors=Rate(*map(sum, zip(*(errors(*each) for each in scores.items()), strict=True))),
        stretches={label: stretches(label, group) for label, group in lessons.items()},
        period_days=days,
        lessons_chart=charts.days_chart(
            "Lessons over time", starts, {k: counts[k] for k in lessons}
        ),
        recent=recent,
        judged={kind: sum(by_day) for kind, by_day in judged.items()},
        judged_chart=charts.days_chart("Mail judged", [day.day for day in recent], judged),
        last_lesson=max(int(group.times.max(initial=0)) for group in lessons.values()),
    )
