"""The guard, aimed only at this test's own receiver."""

import pytest

from dragoman.config.settings import Push
from dragoman.errors import GatewayError
from dragoman.push.poster import Poster
from dragoman.v1 import ir_pb2 as ir


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]"])
async def test_loopback_is_refused_when_set_and_again_when_connecting(receiver, host):
    poster, webhook = Poster(Push), ir.Webhook(url=f"https://{host}:{receiver.port}/hook")
    with pytest.raises(GatewayError) as caught:
        await poster.check(webhook)
    assert (caught.value.code, caught.value.details) == ("url_not_allowed", {"field": "url"})
    assert await poster.post(webhook, "text/plain", b"") == "url_not_allowed"
    assert receiver.connections == 0
    await poster.close()


async def test_no_redirect_no_cookie_and_a_time_limit(receiver):
    poster = Poster(lambda: Push(allow_hosts=("localhost",), timeout_seconds=10 if receiver.open.is_set() else 0.05))
    webhook = ir.Webhook(url=f"http://localhost:{receiver.port}/hook?sig=%2F")
    receiver.statuses = [307]
    assert await poster.post(webhook, "text/plain", b"1") == "HTTP status 307"
    assert await poster.post(webhook, "text/plain", b"2") is None
    assert [(post.path, "Cookie" in post.headers) for post in receiver.posts] == [("/hook?sig=%2F", False)] * 2
    receiver.open.clear()
    assert "push.timeout_seconds" in await poster.post(webhook, "text/plain", b"3")
    await poster.close()
