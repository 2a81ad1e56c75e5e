"""Rate limits, which each process keeps, and daily quotas, which the store keeps."""

from __future__ import annotations

import math
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from dragoman.config.settings import DAY, Allowance
from dragoman.errors import GatewayError, refusal
from dragoman.store.database import Statement

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

_MAX_BUCKETS = 100_000

_USE = """
    INSERT INTO usage (name, day, used) VALUES (?, ?, 1)
    ON CONFLICT (name, day) DO UPDATE SET used = usage.used + 1 WHERE usage.used < ? RETURNING used
"""
_GIVE_BACK = "UPDATE usage SET used = used - 1 WHERE name = ? AND day = ?"


class Account(NamedTuple):
    name: str  # what its use is counted under
    section: str  # of the configuration
    allowance: Allowance


@dataclass(slots=True)
class _Bucket:
    tokens: float
    filled_at: float


class Allowances:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._buckets: OrderedDict[str, _Bucket] = OrderedDict()

    async def charge(self, accounts: list[Account]) -> None:
        """Counts one message on all the accounts or on none, so one caller's refusals cost the others nothing."""
        buckets = [self._ready(account, rate) for account in accounts if (rate := account.allowance.rate_per_second)]
        for bucket in buckets:
            bucket.tokens -= 1
        try:
            await self._use_quotas([account for account in accounts if account.allowance.quota_per_day])
        except GatewayError:
            for bucket in buckets:
                bucket.tokens += 1
            raise

    def _ready(self, account: Account, rate: float) -> _Bucket:
        """The account's bucket, if it holds a token."""
        now, burst = time.monotonic(), account.allowance.burst or max(1, rate)
        bucket = self._buckets.setdefault(account.name, _Bucket(burst, now))
        self._buckets.move_to_end(account.name)
        if len(self._buckets) > _MAX_BUCKETS:
            self._buckets.popitem(last=False)
        bucket.tokens, bucket.filled_at = min(burst, bucket.tokens + (now - bucket.filled_at) * rate), now
        if bucket.tokens < 1:
            key = f"{account.section}.rate_per_second"
            message = f"The limit of {rate:g} messages a second is reached ({key})."
            raise refusal("rate_limited", message, retry_after=math.ceil((1 - bucket.tokens) / rate), setting=key)
        return bucket

    async def _use_quotas(self, accounts: list[Account]) -> None:
        day, seconds = divmod(int(time.time()), DAY)
        for index, (name, section, allowance) in enumerate(accounts):
            if await self._gateway.store.write(Statement(_USE, (name, day, allowance.quota_per_day))):
                continue
            for charged in accounts[:index]:
                await self._gateway.store.write(Statement(_GIVE_BACK, (charged.name, day)))
            key = f"{section}.quota_per_day"
            message = f"The quota of {allowance.quota_per_day} messages a day is used up until 00:00 UTC ({key})."
            raise refusal("quota_exceeded", message, retry_after=DAY - seconds, setting=key)
