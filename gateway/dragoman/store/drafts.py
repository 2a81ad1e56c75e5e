"""A long page goes to the store a piece at a time, so that other tasks' commits need not wait for all of it.

Nobody reads the pieces until the commit that adopts them, so its change is still written whole or not at all.
"""

from dragoman.ids import new_id
from dragoman.store.database import Program, Statement

PIECE_BYTES = 1 << 20


class Draft:
    def __init__(self, page: bytes, replica: str) -> None:
        self.id = new_id()
        self._replica = replica
        self._pieces = [memoryview(page)[start : start + PIECE_BYTES] for start in range(0, len(page), PIECE_BYTES)]
        self._given = 0

    @property
    def finished(self) -> bool:
        return self._given == len(self._pieces)

    def next_piece(self) -> list[Statement]:
        number, self._given = self._given, self._given + 1
        piece = Statement("INSERT INTO pieces VALUES (?, ?, ?)", (self.id, number, self._pieces[number]))
        return [piece] if number else [Statement("INSERT INTO drafts VALUES (?, ?)", (self.id, self._replica)), piece]

    def adopt(self) -> Program:
        sql = "DELETE FROM drafts WHERE id = ? AND (SELECT count(*) FROM pieces WHERE page_id = ?) = ? RETURNING 1"
        if not (yield Statement(sql, (self.id, self.id, len(self._pieces)))):
            raise LookupError("A piece of the page was not stored.")

    def discard(self) -> Program:
        yield Statement("DELETE FROM drafts WHERE id = ?", (self.id,))
        yield Statement("DELETE FROM pieces WHERE page_id = ?", (self.id,))


def discard_abandoned() -> Program:
    """A replica that has lost its lease can commit nothing more."""
    for (page_id,) in (
        yield Statement("DELETE FROM drafts WHERE replica NOT IN (SELECT id FROM replicas) RETURNING id")
    ):
        yield Statement("DELETE FROM pieces WHERE page_id = ?", (page_id,))
