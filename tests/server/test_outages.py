"""What the service says, and how it stops, when its database is in trouble."""

import resource
import shutil
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import update

from tests.clips import probe_clip
from tests.serving import Client, replica, served
from voxseal.store import auditlog, schema
from voxseal.store.tokens import SCOPES, create_token


def statuses(client):
    health = client.get("/health")
    return health.status_code, client.act("verify", "cori", probe_clip("cori")).status_code


def environment(store, location):
    return {"VOXSEAL_STORE": location, "VOXSEAL_KEY": store.vault.key.to_text()}


def test_a_damaged_record_is_left_out_and_reported(make_store, location, caplog):
    store = make_store(location)
    with served(store) as client:
        assert "voxseal-damaged" not in client.get("/v1/users").headers
        with store.vault.database.write() as connection:
            connection.execute(
                update(schema.records).where(schema.records.c.id == 1).values(sealed=b"")
            )
        found, listed = client.act("identify", None, probe_clip("john")), client.get("/v1/users")
        assert (found.json(), listed.json()) == ({"user": "john"}, {"users": ["john"]})
        assert found.headers["voxseal-damaged"] == listed.headers["voxseal-damaged"] == "1"
        assert "voxseal_damaged_users 1.0" in client.get("/metrics").text
        assert client.get("/health").status_code == 200
    assert "1 user(s)" in caplog.text
    assert "health" not in {entry.action for entry in auditlog.latest(store.vault, 100)}


def test_health_fails_once_the_file_is_replaced(make_store, tmp_path):
    with served(make_store(tmp_path / "voices.db")) as client:
        assert statuses(client) == (200, 200)
        Path(shutil.copy(tmp_path / "voices.db", tmp_path / "new")).replace(tmp_path / "voices.db")
        assert statuses(client) == (503, 503)


def test_health_fails_while_postgresql_is_read_only(make_store, cluster):
    url = cluster.new_database()
    name = url.rpartition("/")[2]
    with (
        served(make_store(url)) as client,
        psycopg.connect(url, autocommit=True) as admin,
    ):
        admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        admin.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        assert statuses(client) == (503, 503)
        admin.execute(f"ALTER DATABASE {name} RESET default_transaction_read_only")
        assert statuses(client) == (200, 200)


@pytest.mark.skipif(sys.platform != "linux", reason="Limits another process")
def test_health_fails_while_the_disk_is_full(make_store, tmp_path):
    store = make_store(path := tmp_path / "voices.db")
    with (
        replica(log=tmp_path / "log", env=environment(store, path)) as process,
        Client(process.url, create_token(store.vault, SCOPES)[1]) as client,
    ):
        assert statuses(client) == (200, 200)
        before = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (4096, before[1]))
        assert statuses(client) == (503, 503)
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, before)
        assert statuses(client) == (200, 200)


def test_sigterm_ends_the_wait_for_a_lock(make_store, location, tmp_path):
    store = make_store(location)
    on_sqlite = "://" not in location
    with (
        replica(log=tmp_path / "log", env=environment(store, location)) as process,
        Client(process.url, create_token(store.vault, SCOPES)[1]) as client,
        closing((sqlite3 if on_sqlite else psycopg).connect(location)) as holder,
        ThreadPoolExecutor() as pool,
    ):
        client.get("/health")
        holder.execute("BEGIN EXCLUSIVE" if on_sqlite else "LOCK TABLE voxseal_audit_log")
        waiting = [pool.submit(client.get, "/v1/users") for _ in range(3)]
        while "voxseal_requests_in_progress 3.0" not in client.get("/metrics").text:
            time.sleep(0.02)
        process.terminate()
        assert process.wait(60) == 0
        # Had the time for a graceful stop run out, there would be no such answer.
        assert {each.result().json()["error"] for each in waiting} == {"store_unavailable"}
