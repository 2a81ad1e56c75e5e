"""Rate limits and daily quotas."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dragoman.door.keys import hash_key
from tests.door.support import bearer, refused, run
from tests.harness import wait_until
from tests.harness.process import http

SLOW = "rate_per_second = 0.001\nburst = 2"
AGENTS = {"lab": "", "slow": SLOW, "brisk": "rate_per_second = 1", "scarce": "quota_per_day = 3"}
CALLERS = {"free": "", "hasty": SLOW, "eager": SLOW, "thrifty": "quota_per_day = 2", "careful": "quota_per_day = 2"}


@pytest.fixture(scope="module")
def config(a2a10_peer):
    agents = [f'[agents.{name}]\nurl = "a2a+{a2a10_peer.url}/jsonrpc"\n{limit}' for name, limit in AGENTS.items()]
    callers = [f'[callers.{name}]\napi_key_hashes = ["{hash_key(name)}"]\n{limit}' for name, limit in CALLERS.items()]
    return "\n".join(agents + callers) + "\n"


@pytest.fixture(scope="module")
def gateway(serve_module, config):
    return serve_module(config=config)


@pytest.fixture(autouse=True)
def not_across_midnight():
    if (left := -time.time() % 86400) < 30:
        time.sleep(left)


def statuses(gateway, caller, agent, count, text="say hello"):
    return [run(gateway, text, bearer(caller), agent).status_code for _ in range(count)]


def test_a_callers_rate_is_its_own_and_spares_reads(gateway, a2a10_peer, marker):
    assert statuses(gateway, "hasty", "lab", 3, f"echo {marker}") == [200, 200, 429]
    response = run(gateway, headers=bearer("hasty"))
    assert refused(response) == (429, "rate_limited")
    assert "callers.hasty.rate_per_second" in response.text
    assert 900 < int(response.headers["Retry-After"]) <= 1000
    assert a2a10_peer.deliveries(marker) == 2
    assert http.get(f"{gateway.url}/agents", headers=bearer("hasty")).status_code == 200
    assert statuses(gateway, "free", "lab", 3) == [200] * 3


def test_a_message_that_one_limit_refuses_costs_nothing_at_another(gateway):
    assert statuses(gateway, "free", "slow", 3) == [200, 200, 429]
    assert "agents.slow.rate_per_second" in run(gateway, headers=bearer("eager"), agent="slow").text
    assert statuses(gateway, "free", "scarce", 4) == [200, 200, 200, 429]
    for caller in ("eager", "careful"):
        assert statuses(gateway, caller, "scarce", 3) == [429] * 3
        assert statuses(gateway, caller, "lab", 3) == [200, 200, 429]


def test_waiting_as_told_is_enough(gateway):
    refusal = wait_until(lambda: (reply := run(gateway, headers=bearer("free"), agent="brisk")).is_error and reply)
    time.sleep(int(refusal.headers["Retry-After"]))
    assert statuses(gateway, "free", "brisk", 1) == [200]


def test_a_reload_keeps_the_count(serve, config):
    gateway = serve(config=config)
    assert statuses(gateway, "hasty", "lab", 3) == [200, 200, 429]
    gateway.config_path.write_text(config + f'[callers.new]\napi_key_hashes = ["{hash_key("new")}"]')
    wait_until(lambda: statuses(gateway, "new", "lab", 1) == [200])
    assert statuses(gateway, "hasty", "lab", 1) == [429]


def test_a_quota_spares_replays_and_outlives_a_crash(gateway):
    headers = bearer("thrifty") | {"Idempotency-Key": "once"}
    assert [run(gateway, headers=headers).status_code for _ in range(3)] == [200] * 3
    gateway.kill()
    gateway.start()
    assert statuses(gateway, "thrifty", "lab", 1) == [200]
    response = run(gateway, headers=bearer("thrifty"))
    assert refused(response) == (429, "quota_exceeded")
    assert "callers.thrifty.quota_per_day" in response.text
    assert int(response.headers["Retry-After"]) == pytest.approx(-time.time() % 86400, abs=30)
    assert run(gateway, headers=headers).status_code == 200


def test_a_quota_holds_across_replicas(serve, config, postgres):
    replicas = [serve(config=config, store=postgres, env={"DRAGOMAN_SECRET": "s" * 32}) for _ in range(2)]
    with ThreadPoolExecutor(10) as pool:
        results = pool.map(lambda replica: statuses(replica, "free", "scarce", 1)[0], replicas * 5)
    assert sorted(results) == [200] * 3 + [429] * 7
