"""The `judged` table: how much mail got each verdict, day by day."""

from collections.abc import Mapping
from datetime import date, timedelta

from sqlalchemy import delete, func, select

from spamfilter.results import JudgedDay
from spamfilter.store.schema import judged
from spamfilter.store.transactions import Transaction

KEPT_DAYS = 400
OUTCOMES = ("spam", "ham", "unsure", "error")


def add_judged(
    transaction: Transaction, judge: str, counts: Mapping[tuple[str, str, str], int]
) -> None:
    """Add messages, counted by (user, day, outcome), and drop the days that are too old."""
    run, days = transaction.connection.execute, {day for _, day, _ in counts}
    stored = run(select(judged).where(judged.c.day.in_(days), judged.c.judge == judge))
    before = {(row.owner, row.day, row.outcome): row.messages for row in stored}
    rows = (
        (day, owner, judge, outcome, messages + before.get((owner, day, outcome), 0))
        for (owner, day, outcome), messages in counts.items()
    )
    transaction.insert(judged, rows, replace=True)
    run(delete(judged).where(judged.c.day < str(date.today() - timedelta(KEPT_DAYS))))


def judged_days(transaction: Transaction, user: str | None) -> tuple[JudgedDay, ...]:
    """Return one user's days, or everyone's, oldest first."""
    sums = (func.sum(judged.c.messages).filter(judged.c.outcome == each) for each in OUTCOMES)
    query = select(judged.c.day, *sums).group_by(judged.c.day).order_by(judged.c.day)
    rows = transaction.connection.execute(query.where(judged.c.owner == user) if user else query)
    return tuple(JudgedDay(day, *(int(n or 0) for n in counts)) for day, *counts in rows)
