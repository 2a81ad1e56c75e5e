"""Keeps work on large payloads from holding up the small calls beside it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

LARGE = 64 << 10

Args = TypeVarTuple("Args")
Result = TypeVar("Result")


async def sized(size: int, work: Callable[[*Args], Result], *args: *Args) -> Result:
    """Does `work` on `size` bytes: here if they are few, else on a thread."""
    return work(*args) if size < LARGE else await asyncio.to_thread(work, *args)
