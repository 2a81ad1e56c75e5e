"""What the gateway tells its operator about each call."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from dragoman.call import Call

if TYPE_CHECKING:
    from dragoman.gateway import Gateway

logger = logging.getLogger(__name__)


class Telemetry:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def opened(self, call: Call) -> None:
        logger.debug("%s opened", call.request_id)

    def closed(self, call: Call) -> None:
        logger.info("%s %s %s %s", call.request_id, call.front, call.operation, call.error.code if call.error else "ok")

    async def close(self) -> None:
        logging.shutdown()
