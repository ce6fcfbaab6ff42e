"""SpamAssassin's `report_safe` wrapper: a report, with the original message attached.

Anyone can write such a wrapper. So the report is not taken on trust: whatever it says beyond a
notice, a table of rules and the original's own words is read with the original.
"""

import re
from typing import NamedTuple

from spamfilter.mail.content import HEAD_CHARS, Findings
from spamfilter.mail.excerpts import beginning, visible
from spamfilter.mail.header_names import subject_of
from spamfilter.mail.headers import decode_header
from spamfilter.mail.mime import (
    TRANSFER_ENCODINGS,
    WRAPPER_MARK,
    WRAPPER_TYPE,
    Part,
    Splitter,
    parse_within,
)

MAX_WRAPPERS = 3
MAX_REPORT_BYTES = 1 << 15
MIN_PITCH_WORDS = 3  # fewer may be a host, a contact's name, or a tag of the administrator's own

_RULE = r"(?m)^ {0,3}-?\d++(?:\.\d+)? ++(?:[A-Z0-9]{3}|[^\W_]*+_).*+(?:\n {20}.*+)*+"
_PREVIEW = r"(?m)^Content preview:(.*+(?:\n +\S.*+){0,5})"
_WORD = r"[^\W_]++(?:[.@-][^\W_]++)*+"
_NOTICE_WORDS = """
    a address administrator an analysis and any as attached attachment be been believes block can
    clients completely confirm contact contain content description details detection editor email
    filter for future has have identified if in incoming is isn it junk label mail may message
    name not of on open or original particular plain points possible preview pts questions
    receive required rule running safer save scanner see similar so software some spam
    spamassassin system t text that the this to unsafe unwanted view virus was wish with you your
"""


class Wrapper(NamedTuple):
    """What a person sees of a wrapper."""

    heading: list[str]  # the sender's name and the subject
    report: str


def unwrap(root: Part) -> tuple[Part, list[Wrapper]]:
    """Return a message's original, and the wrappers that were around it."""
    wrappers: list[Wrapper] = []
    while len(wrappers) < MAX_WRAPPERS and (parts := _report_and_original(root)):
        report, original = parts
        name = decode_header(root.headers.first("from")).partition("<")[0]
        heading = [visible(name), subject_of(root.headers)]
        wrappers.append(Wrapper(heading, visible(report.text())))
        root = parse_within(original)
    return root, wrappers


def read_unwrapped(root: Part) -> tuple[Part, Findings]:
    """Return the original and its findings, led by what the wrappers say that is no report."""
    original, wrappers = unwrap(root)
    findings = Findings(original)
    heading = [decode_header(original.headers.first("from")), subject_of(original.headers)]
    shown = beginning(" ".join(heading + findings.shown.texts), HEAD_CHARS)
    others = (findings.unshown.texts, findings.hidden, findings.shown.links)
    unseen = " ".join(beginning(" ".join(texts), HEAD_CHARS) for texts in others)
    findings.shown.texts[:0] = filter(None, [_pitch_in(each, shown, unseen) for each in wrappers])
    return original, findings


def _pitch_in(wrapper: Wrapper, shown: str, unseen: str) -> str:
    """Return the lines of a wrapper that neither a report nor the original's text explains."""
    known = {*_NOTICE_WORDS.split(), *_words(shown)}
    quotable = f"{shown} {unseen}".lower()

    def unless_quoted(preview: re.Match[str]) -> str:
        # The preview may come from any part of the original, and may stop inside a word.
        strange = [word for word in _words(preview[1]) if word not in quotable]
        return preview[1] if _is_pitch(strange) else ""

    report = re.sub(_PREVIEW, unless_quoted, re.sub(_RULE, "", wrapper.report), count=1)
    pitch = []
    for lines in (wrapper.heading, report.splitlines()):
        strange = {line: [word for word in _words(line) if word not in known] for line in lines}
        is_pitch = _is_pitch([word for words in strange.values() for word in words])
        pitch += [line for line, words in strange.items() if words and (is_pitch or "://" in line)]
    return "\n".join(pitch)


def _words(text: str) -> list[str]:
    """Return the words of a text, without scores and version numbers."""
    return [word for word in re.findall(_WORD, text.lower()) if not re.fullmatch(r"\d+\.\d+", word)]


def _is_pitch(words: list[str]) -> bool:
    # A script without spaces says more in one run of letters.
    return sum(1 if word.isascii() else len(word) / 2 for word in words) >= MIN_PITCH_WORDS


def _report_and_original(root: Part) -> list[Part]:
    """Return a wrapper's two parts, or none unless the message has exactly that form."""
    near = min(root.end, root.head_start + 2 * MAX_REPORT_BYTES)
    if root.type != WRAPPER_TYPE or root.source.find(WRAPPER_MARK, root.head_start, near) < 0:
        return []
    parts = Splitter().parts(root)
    return parts if len(parts) == 2 and _is_wrapper(*parts) else []


def _is_wrapper(report: Part, attached: Part) -> bool:
    return (
        report.type == "text/plain"
        and report.end - report.start <= MAX_REPORT_BYTES
        and attached.type in ("message/rfc822", "text/plain")
        and attached.parameters.get("x-spam-type") == "original"
        and attached.encoding not in TRANSFER_ENCODINGS
    )
