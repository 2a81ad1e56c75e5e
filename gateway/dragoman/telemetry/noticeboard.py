"""How the workers of one gateway see each other's numbers: each keeps a file in their common folder."""

import os
import time
from pathlib import Path

from dragoman.ids import new_id

_ALIVE_SECONDS = 3  # a worker writes every second


def worker_folder() -> Path | None:
    return Path(folder) if (folder := os.environ.get("DRAGOMAN_WORKER_DIR")) else None


class Noticeboard:
    """A dead worker's file stays, so that no sum goes backwards."""

    def __init__(self, folder: Path) -> None:
        self._own = folder / f"{new_id()}.metrics"

    def post(self, content: bytes) -> None:
        draft = self._own.with_suffix(".draft")
        draft.write_bytes(content)
        draft.replace(self._own)

    def read(self) -> list[tuple[bytes, bool]]:
        """What each worker last posted, and whether it still runs."""
        paths = self._own.parent.glob("*.metrics")
        return [(path.read_bytes(), time.time() - path.stat().st_mtime < _ALIVE_SECONDS) for path in paths]
