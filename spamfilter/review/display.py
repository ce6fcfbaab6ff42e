"""The templates of the review page and the report. Whatever a template prints stays text."""

import time
from datetime import date
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from spamfilter.review.explaining import RULES, link_hosts, marked, reasons_for, split_at_owner
from spamfilter.review.waves import waves
from spamfilter.system.terminal import printable, when


@cache
def templates() -> Environment:
    """Return the templates, with their filters and functions."""
    jinja = Environment(
        loader=PackageLoader("spamfilter.review"),
        autoescape=True,
        finalize=_defused,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    jinja.filters.update(
        number="{:,}".format,
        share=lambda rate: f"{rate.share:.2%}" if rate.trials else "–",
        interval=lambda rate: "{:.2%} to {:.2%}".format(*rate.interval()),
        when=when,
        briefly=_briefly,
        chance=_chance,
    )
    jinja.globals.update(
        RULES=RULES,
        reasons_for=reasons_for,
        marked=marked,
        link_hosts=link_hosts,
        split_at_owner=split_at_owner,
        waves=waves,
    )
    return jinja


def _defused(value: object) -> object:
    """Escaping leaves control characters, such as those that turn text around."""
    if hasattr(value, "__html__") or (text := str(value)).isprintable():
        return value
    return "\n".join(printable(_plain_spaces(line)) for line in text.split("\n"))


def _plain_spaces(line: str) -> str:
    return "".join(" " if char.isspace() else char for char in line)


def _briefly(at: int) -> str:
    then = time.localtime(at)
    if date.fromtimestamp(at) == date.today():
        return time.strftime("%H:%M", then)
    return f"{then.tm_mday} {time.strftime('%b', then)}"


def _chance(probability: float) -> str:
    """Rounding must not make it look certain."""
    if probability > 0.999:
        return "over 99.9%"
    if probability < 0.01:
        return "under 1%"
    return f"{probability:.1%}" if probability > 0.95 else f"{probability:.0%}"
