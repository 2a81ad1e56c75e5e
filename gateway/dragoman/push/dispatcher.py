"""Finds the webhooks that are behind their task's log, and gives each its turn at posting."""

from __future__ import annotations

import asyncio
import logging
import random
import time
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from yarl import URL

from dragoman import offload
from dragoman.adapter import PushFormat, installed_adapters
from dragoman.push.claim import Claim, Key
from dragoman.push.poster import Poster
from dragoman.push.reader import LogReader
from dragoman.store.committer import LeaseLostError
from dragoman.store.database import Statement, UnavailableError
from dragoman.v1 import ir_pb2 as ir

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

POSTS_AT_ONCE = 512
POSTS_PER_RECEIVER = 32  # so that one that hangs leaves room for the others

_POLL_SECONDS = 1  # for what other replicas commit
_TURN_SECONDS = 1
_LONGEST_BACK_OFF = 600
_READER_IDLE_SECONDS = 60

logger = logging.getLogger(__name__)


@cache
def push_formats() -> dict[str, PushFormat]:
    return {name: encode for adapter in installed_adapters() for name, encode in adapter.push_formats.items()}


def back_off(first_seconds: float, failures: int) -> float:
    return min(first_seconds * 2.0 ** min(failures - 1, 32), _LONGEST_BACK_OFF) * random.uniform(0.75, 1.25)


class Dispatcher:
    def __init__(self, gateway: Gateway, poster: Poster) -> None:
        self._gateway = gateway
        self._poster = poster
        self._woken = asyncio.Event()
        self._in_use = False
        self._expected_until = 0.0
        self._workers: dict[Key, asyncio.Task[None]] = {}
        self._readers: dict[Key, LogReader] = {}
        self._slots = asyncio.Semaphore(POSTS_AT_ONCE)
        self._receiver_slots = WeakValueDictionary[tuple[str | None, int | None], asyncio.Semaphore]()

    def wake(self) -> None:
        """Called after every commit."""
        if self._in_use:
            self._woken.set()

    def expect(self) -> None:
        """A webhook is about to be committed."""
        self._in_use, self._expected_until = True, time.monotonic() + _POLL_SECONDS

    async def run(self) -> None:
        store = self._gateway.store
        if not store.database.shared:  # the leases are those of a gateway that is gone
            await store.write(Statement("UPDATE webhooks SET due_at = 0 WHERE finished = 0"))
        try:
            while True:
                self._woken.clear()
                began = time.monotonic()
                try:
                    await self._scan()
                except UnavailableError:
                    pass  # the store reports its own outages
                except Exception:
                    logger.exception("Looking for due webhooks failed.")
                # However often commits wake it, looking takes a small share of the time.
                await asyncio.sleep(min(0.01 + 5 * (time.monotonic() - began), _POLL_SECONDS))
                with suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await self._woken.wait()
        finally:
            for worker in self._workers.values():
                worker.cancel()
            await asyncio.gather(*self._workers.values(), return_exceptions=True)

    async def _scan(self) -> None:
        database, now = self._gateway.store.database, time.monotonic()
        self._readers = {key: kept for key, kept in self._readers.items() if now - kept.used < _READER_IDLE_SECONDS}
        due = await database.fetch(f"""
            SELECT task_id, id FROM webhooks WHERE finished = 0 AND due_at <= {database.clock}
            AND delivered < (SELECT event_count FROM tasks WHERE tasks.id = webhooks.task_id)
        """)
        for task_id, webhook_id in due:
            if (key := (task_id, webhook_id)) not in self._workers:
                self._workers[key] = asyncio.create_task(self._work(key))
        in_use = due or await database.fetch("SELECT 1 FROM webhooks WHERE finished = 0 LIMIT 1")
        self._in_use = bool(in_use) or now < self._expected_until

    async def _work(self, key: Key) -> None:
        gateway = self._gateway
        try:
            sql = "SELECT config FROM webhooks WHERE task_id = ? AND id = ?"
            for (config,) in await gateway.store.database.fetch(sql, *key):
                url = URL(self._unseal(config).url.strip())
                receiver = self._receiver_slots.setdefault((url.host, url.port), asyncio.Semaphore(POSTS_PER_RECEIVER))
                async with receiver, self._slots:
                    if claim := await Claim.take(gateway.store, key, gateway.settings.push):
                        await self._take_turn(claim)
        except (UnavailableError, LeaseLostError):
            await asyncio.sleep(_POLL_SECONDS)
        except Exception:
            logger.exception("A webhook of task %s cannot be served. Has the gateway's secret changed?", key[0])
            await asyncio.sleep(_LONGEST_BACK_OFF)
        finally:
            del self._workers[key]
            self.wake()

    async def _take_turn(self, claim: Claim) -> None:
        """Posts in order until the log is used up, a post fails, or it is time to let others have the slot."""
        reader = self._readers.pop(claim.key, None)
        if reader is None or reader.position > claim.delivered:
            reader = LogReader()
        await reader.catch_up(claim.store, claim.key[0], claim.delivered)

        turn_end, unrecorded = time.monotonic() + _TURN_SECONDS, False
        while time.monotonic() < turn_end and (event := reader.current()) is not None:
            if (unrecorded or not claim.covers_a_post) and not await claim.renew(reader.position):
                return
            webhook = self._unseal(claim.config)
            notification = await offload.sized(reader.size, push_formats()[webhook.format], reader.task, event)
            unrecorded = notification is not None
            if notification is not None:
                if problem := await self._poster.post(webhook, *notification):
                    await self._note_failure(claim, reader, problem)
                    return
                claim.attempts = 0
            else:
                await asyncio.sleep(0)
            reader.advance()
        await claim.release(reader.position, finished=reader.finished)
        if not reader.finished:
            self._readers[claim.key] = reader

    async def _note_failure(self, claim: Claim, reader: LogReader, problem: str) -> None:
        settings = self._gateway.settings.push
        claim.attempts += 1
        if claim.attempts >= settings.attempts:
            message = "Gave up on a webhook of task %s after %d attempts (push.attempts): %s"
            logger.warning(message, claim.key[0], claim.attempts, problem)
            await claim.release(reader.position, finished=True)
            return
        delay = back_off(settings.first_retry_seconds, claim.attempts)
        logger.info("A webhook of task %s is tried again in %.1f s: %s", claim.key[0], delay, problem)
        await claim.release(reader.position, due_in=delay)
        if claim.attempts < 3:  # one that looks dead holds no memory
            self._readers[claim.key] = reader
        asyncio.get_running_loop().call_later(delay + 0.01, self.wake)  # the store's clock ticks coarsely

    def _unseal(self, config: bytes) -> ir.Webhook:
        return ir.Webhook.FromString(self._gateway.secret.unseal(config))
