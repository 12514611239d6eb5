"""Verification over HTTP against the library on the same cores, and the service's memory.

`python -m benchmarks.service DATA` prints the throughput. Instead, `--memory` watches the service
over 10,000 requests, and `--disk` measures what users, attempt counts and audit entries occupy.
"""

import argparse
import http.client
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from queue import SimpleQueue
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import func, select

from benchmarks.timing import Row, side_by_side
from tests import postgres
from tests.serving import replica
from voxseal import Key, Limit, VoiceStore
from voxseal.cpu import thread_count
from voxseal.evaluation.corpus import read_corpus
from voxseal.store import attempts, auditlog, schema
from voxseal.store.tokens import SCOPES, create_token

USERS = 20
BATCH = 80
ROUNDS = 5
CALLERS_PER_CORE = 4
GOAL = 0.8
NO_LIMITS = ("--verify-tries", 10**6, "--identify-tries", 10**6)


class Callers:
    """Kept-alive connections. `http.client` takes least from the cores under test."""

    def __init__(self, url, token):
        self.count = CALLERS_PER_CORE * thread_count(None)
        self._headers = {"Authorization": f"Bearer {token}"}
        self._idle = SimpleQueue()
        for _ in range(self.count):
            self._idle.put(http.client.HTTPConnection(urlsplit(url).netloc, timeout=60))

    def send(self, path, user="", body=None):
        connection = self._idle.get()
        try:
            method = "GET" if body is None else "POST"
            named = {"Voxseal-User": user} if user else {}
            connection.request(method, path, body, self._headers | named)
            response = connection.getresponse()
            return response.status, response.read()
        finally:
            self._idle.put(connection)

    def send_all(self, requests):
        with ThreadPoolExecutor(self.count) as pool:
            replies = list(pool.map(lambda request: self.send(*request), requests))
        self._hang_up()
        return replies

    def gauge(self, name):
        families = text_string_to_metric_families(self.send("/metrics")[1].decode())
        self._hang_up()
        return next(each.samples[0].value for each in families if each.name == name)

    def _hang_up(self):
        """The service closes idle connections, and these open again when next used."""
        for connection in [self._idle.get() for _ in range(self.count)]:
            connection.close()
            self._idle.put(connection)


@contextmanager
def deployment(data, database, model=None):
    """Yield a store with enrolled users, callers of its service, and (user, recording) pairs."""
    enrolment, probes = defaultdict(list), defaultdict(list)
    for clip in read_corpus(data / "speech/read-test").clips:
        (enrolment if clip.role == "enroll" else probes)[clip.speaker].append(clip.path)
    users = list(enrolment)[:USERS]
    trials = [
        (user, path.read_bytes())
        for paths in zip(*(probes[user] for user in users), strict=False)
        for user, path in zip(users, paths, strict=True)
    ]
    with ExitStack() as stack:
        folder, key = Path(stack.enter_context(tempfile.TemporaryDirectory())), Key.generate()
        location = folder / "voices.db"
        if database == "PostgreSQL":
            location = stack.enter_context(postgres.Cluster()).new_database()
        model = model or data / "models/campplus.onnx"
        store = stack.enter_context(VoiceStore.create(location, key=key, model=model))
        store.enroll_many({user: enrolment[user][:4] for user in users})
        _, token = create_token(store.vault, SCOPES)
        env = {"VOXSEAL_STORE": location, "VOXSEAL_KEY": key.to_text()}
        process = stack.enter_context(replica(*NO_LIMITS, log=folder / "log", env=env))
        yield store, Callers(process.url, token), trials


def throughput(data, database):
    with deployment(data, database) as (store, callers, trials):
        batch, answers = list(islice(cycle(trials), BATCH)), {}

        def over_http():
            replies = callers.send_all([("/v1/verify", *trial) for trial in batch])
            answers["http"] = [(status, b"true" in body) for status, body in replies]

        def in_the_library():
            with ThreadPoolExecutor(store.threads) as pool:
                results = pool.map(lambda trial: store.verify(*trial), batch)
                answers["library"] = [(200, result.accepted) for result in results]

        ours, theirs = side_by_side(over_http, in_the_library, rounds=ROUNDS)
    if answers["http"] != answers["library"]:
        raise AssertionError("The service and the library gave different decisions")
    return Row(
        f"Verify {BATCH} clips over HTTP, {database}, {store.threads} cores",
        ours,
        "the library, a thread per core",
        theirs,
        goal=GOAL,
        note=f"{BATCH / ours:.1f} a second: {theirs / ours:.0%} of the library's throughput",
    )


def run(data):
    yield throughput(data, "SQLite")
    if postgres.programs():
        yield throughput(data, "PostgreSQL")


def mixed_requests(trials):
    """Mostly verifications, among identifications, unknown names and broken uploads."""
    for number, (user, audio) in enumerate(cycle(trials)):
        match number % 23:
            case 0:
                yield "/v1/identify", "", audio
            case 1:
                yield "/v1/verify", f"nobody-{number}", audio
            case 2:
                yield "/v1/verify", user, audio[200:] * 20
            case _:
                yield "/v1/verify", user, audio


def memory(data, database, model, count, steps=10):
    with deployment(data, database, model) as (_, callers, trials):
        requests, statuses, sizes = mixed_requests(trials), Counter(), []
        deadline = time.monotonic() + 3600
        print(f"At the start: {callers.gauge('process_resident_memory_bytes') / 1e6:.1f} MB")
        while len(sizes) < steps and time.monotonic() < deadline:
            replies = callers.send_all(islice(requests, count // steps))
            statuses.update(status for status, _ in replies)
            sizes.append(callers.gauge("process_resident_memory_bytes") / 1e6)
            print(f"{statuses.total():>6,} requests: {sizes[-1]:.1f} MB", flush=True)
        seconds = callers.gauge("process_cpu_seconds")
    later = sizes[len(sizes) // 2 :]
    slope = statistics.linear_regression(range(len(later)), later).slope * 1000 * steps / count
    print(f"Second half: {slope:+.2f} MB per 1,000 requests. Statuses: {dict(statuses)}")
    print(f"The service used {1000 * seconds / statuses.total():.0f} ms of CPU per request.")


def disk(data, database, count=5_000):
    with deployment(data, database) as (store, *_):
        vault, limit, now = store.vault, Limit(5, 30, 3600), time.time()
        with vault.read() as transaction:
            record = transaction.stand_in("")

        names, failure = [f"user {number}" for number in range(count)], attempts.Count(1, now)

        def add_users(transaction):
            transaction.put(*(replace(record, name=name) for name in names))

        def add_counts(transaction):
            for tag in map(transaction.keys.tag, names):
                attempts.lock(transaction.connection, tag)
                attempts.save(transaction.connection, tag, failure, limit.expiry(failure))

        def add_entries(transaction):
            for tag in map(transaction.keys.tag, names):
                entry = auditlog.Entry("verify", "accepted", "0" * 12, tag)
                auditlog.append(transaction.connection, entry)

        def size():
            if vault.database.path:
                return vault.database.path.stat().st_size
            sizes = map(func.pg_total_relation_size, schema.metadata.tables)
            with vault.database.read() as connection:
                return sum(connection.execute(select(*sizes)).one())

        kinds = {"a user": add_users, "an attempt count": add_counts, "an entry": add_entries}
        for kind, add in kinds.items():
            before = size()
            with vault.write() as transaction:
                add(transaction)
            print(f"{database}: {(size() - before) / count:,.0f} bytes for {kind}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with speech/ and models/.")
    parser.add_argument("--memory", type=int, nargs="?", const=10_000, metavar="REQUESTS")
    parser.add_argument("--database", choices=["SQLite", "PostgreSQL"], default="SQLite")
    parser.add_argument("--model", help="For --memory. Default: DATA/models/campplus.onnx.")
    parser.add_argument("--disk", action="store_true")
    options = parser.parse_args()
    if options.disk:
        disk(options.data, options.database)
        return
    if options.memory:
        memory(options.data, options.database, options.model, options.memory)
        return
    for row in run(options.data):
        print(f"{row.work}: {row.ours:.2f} s against {row.theirs:.2f} s; {row.note}", flush=True)


if __name__ == "__main__":
    main()
