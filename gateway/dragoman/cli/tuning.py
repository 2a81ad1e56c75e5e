"""Settings of the interpreter and the allocator, for a process that does nothing but serve."""

import asyncio
import ctypes
import gc
import platform
import sys

_TRIM_SECONDS = 10
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h


def tune_process() -> None:
    gc.set_threshold(20_000)  # calls make few cycles, and many short-lived objects
    sys.setswitchinterval(0.001)  # a commit needs the GIL several times, and would wait 5 ms for it each time
    if sys.platform == "linux":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # an open stream takes two sockets


async def reuse_large_blocks() -> None:
    """glibc maps each large block afresh, and the page faults cost more than all that we do with a file.

    So freed blocks stay for the next copy, and go back to the system within seconds.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    libc.mallopt(_M_ARENA_MAX, 1)
    while True:
        await asyncio.sleep(_TRIM_SECONDS)
        await asyncio.to_thread(libc.malloc_trim, 0)
