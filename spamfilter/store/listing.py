"""Lessons and words as people look through them, by the light read path."""

from collections.abc import Iterator
from typing import NamedTuple

from spamfilter.store.reader import Reader

_PER_QUERY = 500
_TESTS = {
    "first": "id >= ?",
    "last": "id <= ?",
    "since": "taught_at >= ?",
    # "watch" also stands for "watch: first run" and its like.
    "teacher": "substr(teacher || ':', 1, length(?) + 1) = ? || ':'",
}


class Selection(NamedTuple):
    """Some of one owner's lessons. None matches anything."""

    owner: str
    author: str | None = None
    first: int | None = None
    last: int | None = None
    since: int | None = None
    label: str | None = None
    teacher: str | None = None
    correction: bool | None = None

    def where(self) -> tuple[str, list[object]]:
        """Return the condition on `lessons`, and its parameters."""
        given = [(name, value) for name, value in self._asdict().items() if value is not None]
        tests = {_TESTS.get(name, f"{name} = ?"): value for name, value in given}
        parameters = [value for test, value in tests.items() for _ in range(test.count("?"))]
        return " AND ".join(tests), parameters


class Listed(NamedTuple):
    """A row of `lessons`, with its packed reading unless the store has lost it."""

    id: int
    taught_at: int
    label: str
    teacher: str
    author: str
    inferred: bool
    correction: bool
    weight: int | None
    score: float | None
    data: bytes | None


def newest_lessons(reader: Reader, selection: Selection, limit: int = 0) -> Iterator[Listed]:
    """Yield the newest `limit` lessons, or all for 0, oldest first and a few at a time."""
    if limit:
        where, parameters = selection.where()
        sql = f"SELECT id FROM lessons WHERE {where} ORDER BY id DESC LIMIT ?"
        span = reader.query(f"SELECT min(id), max(id) FROM ({sql}) AS newest", *parameters, limit)
        [(first, last)] = span
        if first is None:
            return
        selection = selection._replace(first=first, last=last)
    while True:
        where, parameters = selection.where()
        page = f"SELECT * FROM lessons WHERE {where} ORDER BY id LIMIT {_PER_QUERY}"
        rows = reader.query(
            f"SELECT {', '.join(Listed._fields[:-1])}, (SELECT data FROM readings"
            f" WHERE owner = page.owner AND id = page.id) FROM ({page}) AS page ORDER BY id",
            *parameters,
        )
        yield from map(Listed._make, rows)
        if len(rows) < _PER_QUERY:
            return
        selection = selection._replace(first=rows[-1][0] + 1)


def lesson_ids(reader: Reader, selection: Selection) -> set[int]:
    """Return the ids of these lessons."""
    where, parameters = selection.where()
    return {row[0] for row in reader.query(f"SELECT id FROM lessons WHERE {where}", *parameters)}


def times_and_scores(reader: Reader, selection: Selection) -> list[tuple[int, float | None]]:
    """Return when each lesson was taught and its unscaled score, oldest first."""
    where, parameters = selection.where()
    sql = f"SELECT taught_at, score FROM lessons WHERE {where} ORDER BY id"
    return reader.query(sql, *parameters)


def one_sided_words(
    reader: Reader, owner: str, least: int, limit: int
) -> set[tuple[str, int, int]]:
    """Return the words that lean furthest each way, and how many spam and ham held each.

    A word must be in `least` messages of the class that it leans to.
    """
    sql = """
        SELECT word, spam_messages, ham_messages FROM words WHERE owner = ? AND {0}_messages >= ?
        ORDER BY ({0}_messages + 1.0) / ({1}_messages + 1) DESC, key LIMIT ?
    """
    ways = (sql.format("spam", "ham"), sql.format("ham", "spam"))
    return {row for way in ways for row in reader.query(way, owner, least, limit)}
