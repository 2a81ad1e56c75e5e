"""What the bindings have in common."""

from abc import ABC, abstractmethod

from dragoman.adapter import Events, Headers
from dragoman.v1 import ir_pb2 as ir
from dragoman_adapters.a2a.codec import Dialect
from dragoman_adapters.a2a.operations import Operation


class Transport(ABC):
    """One interface of an agent. It raises only `GatewayError`."""

    def __init__(self, dialect: Dialect, address: str, tenant: str) -> None:
        self.dialect = dialect
        self.address = address
        self.tenant = tenant

    @abstractmethod
    def send(self, operation: Operation, params: object, headers: Headers) -> Events:
        """SEND or STREAM, with what `Dialect.write_send` wrote."""

    @abstractmethod
    def subscribe(self, task_id: str, headers: Headers) -> Events: ...

    @abstractmethod
    async def task(self, operation: Operation, task_id: str, headers: Headers) -> ir.Task:
        """GET or CANCEL."""

    @abstractmethod
    async def extended_card(self, headers: Headers) -> bytes: ...

    async def close(self) -> None:  # noqa: B027
        """Frees what this transport alone holds."""
