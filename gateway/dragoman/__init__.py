"""Dragoman lets any agent caller reach any agent: ACP, A2A 1.0 and 0.3, MPL and MCP.

`Client` talks to an agent of any protocol, and `serve` runs the gateway inside a program or a test.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dragoman.client import (
        AuthenticationError,
        Chunk,
        Client,
        ConfigError,
        ConflictError,
        ContractError,
        Data,
        DragomanError,
        File,
        InsufficientQuotaError,
        InvalidRequestError,
        Link,
        NotFoundError,
        PermissionDeniedError,
        Progress,
        RateLimitError,
        ServerError,
        Task,
        TaskFailedError,
        TimedOutError,
        serve,
    )

__all__ = [
    "AuthenticationError",
    "Chunk",
    "Client",
    "ConfigError",
    "ConflictError",
    "ContractError",
    "Data",
    "DragomanError",
    "File",
    "InsufficientQuotaError",
    "InvalidRequestError",
    "Link",
    "NotFoundError",
    "PermissionDeniedError",
    "Progress",
    "RateLimitError",
    "ServerError",
    "Task",
    "TaskFailedError",
    "TimedOutError",
    "serve",
]

if not TYPE_CHECKING:  # a type checker should still report a misspelt name

    def __getattr__(name: str) -> object:
        """Loads the API on first use, so that the command line starts at once."""
        if name not in __all__:
            raise AttributeError(f"module 'dragoman' has no attribute {name!r}")
        return getattr(import_module("dragoman.client"), name)

    def __dir__() -> list[str]:
        return __all__
