"""Wait for a condition, never for a time."""

import asyncio
import inspect
import time

INTERVAL = 0.02


async def eventually(check, timeout=20):
    """Call `check`, plain or async, until it returns something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        result = check()
        if result := await result if inspect.isawaitable(result) else result:
            return result
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        await asyncio.sleep(INTERVAL)


def wait_until(check, timeout=20):
    """`eventually`, for code that is not async."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (result := check()):
        assert time.monotonic() < deadline, f"still {result!r} after {timeout} s"
        time.sleep(INTERVAL)
    return result
