"""The gateway's parts, put together. Fronts reach everything through this object."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from dragoman import incidents
from dragoman.agents.directory import Directory
from dragoman.call import Call
from dragoman.config.load import store_location
from dragoman.config.settings import Settings
from dragoman.contracts import Contracts
from dragoman.door.door import Door
from dragoman.engine import drain, upkeep
from dragoman.engine.engine import Engine
from dragoman.errors import GatewayError, refusal
from dragoman.push import Webhooks
from dragoman.secret import Secret
from dragoman.store.committer import LeaseLostError
from dragoman.store.database import UnavailableError
from dragoman.store.retention import prune
from dragoman.store.store import Store
from dragoman.telemetry import Telemetry

Result = TypeVar("Result")


class Gateway:
    def __init__(self, settings: Settings, store: Store, secret: Secret) -> None:
        self.settings = settings
        self.store = store
        self.secret = secret
        self.url = ""  # the public URL, else the listener's
        self.grpc_address: str | None = None  # as cards give it
        self.direct = False  # it is one program's own client: ids pass unchanged, and its caller is trusted
        self.draining = False
        self.open_calls = 0
        self.senders: set[Call] = set()  # the open calls that brought a message
        self._store_fits = True
        self._jobs: set[asyncio.Task[Any]] = set()

        self.contracts = Contracts(settings)
        self.door = Door(self, settings)
        self.agents = Directory(self, settings, self.contracts)
        self.engine = Engine(self)
        self.webhooks = Webhooks(self)
        self.telemetry = Telemetry(self)
        store.committer.on_commit = self.webhooks.wake
        store.committer.on_lease_lost = self._drop_tasks

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        location = store_location(settings)
        store = await Store.open(location)
        try:
            gateway = cls(settings, store, Secret.for_store(location))
            await store.bind_secret(gateway.secret.digest("store"))
            return gateway
        except BaseException:
            await store.close()
            raise

    def start(self) -> None:
        """Starts the work that no call asks for."""
        shared = self.store.database.shared
        self.spawn(self.webhooks.run())
        self.every(0.25, partial(upkeep.enforce_limits, self))
        self.every(0.25 if shared else 1, partial(upkeep.act_on_stored_cancels, self))
        self.every(1, partial(upkeep.cancel_paused, self))
        self.every(1, partial(upkeep.recover, self))
        self.every(1, partial(upkeep.expire, self))
        self.every(1, self._check_agents)
        self.every(min(10, self.settings.limits.retention_seconds), self._prune)
        if shared:
            self.every(1, self.store.keep_lease)
            self.every(0.1, partial(upkeep.mirror, self))

    async def drain(self) -> None:
        """Refuses new work, and lets the work in flight finish, up to the deadline."""
        self.draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.limits.drain_seconds):
                await drain.finish_work(self)
        await drain.hand_over(self)

    async def close(self) -> None:
        jobs = [*self._jobs, *(driver.job for driver in self.engine.drivers)]
        for job in jobs:
            job.cancel()
        await asyncio.gather(*jobs, return_exceptions=True)
        await self.telemetry.close()
        for server in self.agents.servers:
            await server.close()
        await self.store.close()

    @property
    def ready(self) -> bool:
        return not self.draining and not self.store.committer.failing

    def check_room(self) -> None:
        if self.open_calls > self.settings.limits.connections:
            raise refusal("service_unavailable", "Too many calls are open (limits.connections).", retry_after=1)

    def check_accepting(self) -> None:
        if self.draining:
            raise refusal("service_unavailable", "The gateway is shutting down.", retry_after=1)
        if not self._store_fits:
            raise refusal("service_unavailable", "The gateway's store is full (limits.store_bytes).", retry_after=10)
        self.check_store()

    def check_store(self) -> None:
        if self.store.committer.failing:
            raise incidents.store_failure(maybe_delivered=False)

    def open_call(self, front: str, operation: str, headers: Mapping[str, str]) -> Call:
        call = Call(front, operation, headers)
        self.open_calls += 1
        self.telemetry.opened(call)
        return call

    def fail(self, call: Call, exception: BaseException) -> GatewayError:
        """The error to show the caller."""
        call.error = incidents.report(exception, call.request_id, call.agent)
        return call.error

    def close_call(self, call: Call) -> None:
        self.open_calls -= 1
        self.senders.discard(call)
        self.telemetry.closed(call)

    def spawn(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        """Runs `work` on its own, until the gateway closes."""
        job = asyncio.create_task(work)
        self._jobs.add(job)
        job.add_done_callback(self._jobs.discard)
        return job

    def every(self, seconds: float, chore: Callable[[], Awaitable[object]]) -> None:
        async def repeat() -> None:
            while True:
                try:
                    await chore()
                except (UnavailableError, LeaseLostError):
                    pass  # the committer reports those
                except Exception as error:
                    incidents.report(error, "", "")
                await asyncio.sleep(seconds)

        self.spawn(repeat())

    async def _check_agents(self) -> None:
        for server in self.agents.due_for_check():  # each on its own, so that one that hangs delays no other's check
            self.spawn(self.agents.discover([server]))

    async def _prune(self) -> None:
        self._store_fits = await prune(self.store, self.settings.limits)

    def _drop_tasks(self) -> None:
        for driver in list(self.engine.drivers):
            if driver.begun and not driver.journal.committing:  # the others hear of it from the store
                driver.journal.stop()
                driver.job.cancel()
                self.engine.abandon(driver.live, LeaseLostError())
