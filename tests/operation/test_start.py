"""What a gateway checks as it starts, and how it says that it has."""

import sqlite3
from contextlib import closing

from tests.harness import free_port, run_dragoman
from tests.harness.process import http

AGENT = "lab=a2a+http://127.0.0.1:1"


def start(store, env=None):
    return run_dragoman("serve", AGENT, "--store", store, "--listen", free_port(), env=env, timeout=20)


def test_a_replica_with_another_secret_is_refused(serve, postgres):
    serve(AGENT, store=postgres, env={"DRAGOMAN_SECRET": "the secret of the first replica"})
    refused = start(postgres, {"DRAGOMAN_SECRET": "a secret that was made anew"})
    assert refused.returncode == 2
    assert "another secret" in refused.stderr


def test_a_store_without_its_secret_is_refused_until_that_is_given_up(serve, tmp_path):
    gateway = serve(AGENT, store=tmp_path / "store.db")
    gateway.stop()
    (tmp_path / "store.db.secret").unlink()
    refused = start(gateway.store)
    assert refused.returncode == 2
    with closing(sqlite3.connect(gateway.store)) as database, database:
        database.execute(refused.stderr.split("`")[1])
    gateway.start()
    assert gateway.ready()


def test_a_probe_takes_a_trailing_slash(serve):
    gateway = serve(AGENT)
    assert [http.get(f"{gateway.url}/{probe}/").status_code for probe in ("healthz", "readyz")] == [200, 200]
