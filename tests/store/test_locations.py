import shutil
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

import pytest
from psycopg.conninfo import conninfo_to_dict

from tests import postgres
from tests.people import VectorModel, probe, voice
from voxseal import Key, VoiceStore, errors
from voxseal.store.locations import postgres_parameters, sqlite_uri

sqlite_only = pytest.mark.parametrize("location", ["sqlite"], indirect=True)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://",
        "postgres://me:p%40ss@db:6432/my%20voices?sslmode=verify-full",
        "postgresql://me@a:1,b,[::1]:3/voices?target_session_attrs=any",
        "postgresql://%2Fvar%2Frun%2Fpostgresql/voices",
        "postgresql:///voices?host=/var/run/postgresql&port=5433",
        "postgresql:///voices?host=a,b&port=5433&target_session_attrs=primary",
        "postgresql://db:5432/voices?password=p@ss&host=::1",
    ],
)
def test_a_url_means_what_it_means_to_libpq(url):
    assert postgres_parameters(url)[1] == {"connect_timeout": "5", **conninfo_to_dict(url)}


def test_several_hosts_mean_the_one_that_takes_writes():
    for url in ("postgresql://a:1,b:2/db", "postgresql+psycopg:///db?host=a:1&host=b:2"):
        found = postgres_parameters(url)[1]
        assert (found["host"], found["port"]) == ("a,b", "1,2")
        assert found["target_session_attrs"] == "read-write"


def test_sockets_and_several_hosts_connect(cluster, key):
    url = cluster.new_database()
    VoiceStore.create(url, key=key, model=VectorModel()).close()
    name, port = url.rpartition("/")[2], cluster.port
    for other in (
        f"postgresql://voxseal@{quote(str(cluster.folder), safe='')}:{port}/{name}",
        f"postgresql:///{name}?host={cluster.folder}&port={port}&user=voxseal",
        f"postgresql://voxseal@{quote(str(key.path.parent), safe='')},127.0.0.1:{port}/{name}",
    ):
        with VoiceStore.open(other, key=key) as store:
            assert store.users() == []


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@{0},{0}/db",
        "postgresql://me:hunter2/hunter2?hunter2#%@{0}/db",
        "postgresql://me:hunter2@hunter2@{0}/db",
        "postgresql://me:hunter2@hunter2/hunter2@{0}/db",
        "postgresql://me:hunter2/db",
        "postgresql://{0}/db?password=hunter2@hunter2&sslpassword=hunter2",
    ],
)
def test_no_part_of_a_password_is_shown(url, key, cluster):
    with pytest.raises(errors.StoreError) as caught:
        VoiceStore.open(url.format(f"127.0.0.1:{cluster.port}"), key=key)
    assert "hunter2" not in f"{caught.value} {caught.value.__cause__}"


@pytest.mark.skipif(not postgres.pgbouncer(), reason="PgBouncer is not installed")
def test_stores_share_a_connection_of_pgbouncer(cluster, key, tmp_path):
    with (
        cluster.pooled(cluster.new_database()) as url,
        VoiceStore.create(url, key=key, model=VectorModel()) as first,
        VoiceStore.open(url, key=key) as second,
    ):
        for person in range(8):  # psycopg prepares a statement after its fifth use.
            (first, second)[person % 2].enroll(str(person), voice(person))
            assert first.identify(probe(person)).user == second.identify(probe(person)).user
        first.rotate_key()
        second.delete("0")
        assert first.copy_to(tmp_path / "copy.db") == 7


def test_a_windows_network_path_has_no_authority_in_its_uri(tmp_path):
    assert sqlite_uri(PureWindowsPath(r"\\nas\a b\v.db")) == "file:////nas/a%20b/v.db?mode=rw"
    assert sqlite_uri(PureWindowsPath(r"C:\data\v#1.db")) == "file:///C:/data/v%231.db?mode=rw"
    (tmp_path / "a ?%41.db").touch()
    # POSIX lets a path begin with two slashes too, so SQLite's own parser can be asked.
    uri = sqlite_uri(PureWindowsPath(f"/{tmp_path}/a ?%41.db"))
    with closing(sqlite3.connect(uri, uri=True)) as connection:
        assert connection.execute("PRAGMA page_count").fetchone() == (0,)


@sqlite_only
def test_a_copy_in_memory_is_refused(store):
    with pytest.raises(errors.SettingError, match="in memory"):
        store.copy_to(":memory:")


@sqlite_only
def test_an_open_store_refuses_a_file_that_was_replaced(store, location, key, tmp_path):
    assert store.identify(probe(0))
    Path(shutil.copy(location, tmp_path / "new.db")).replace(location)
    with VoiceStore.open(location, key=key) as fresh:
        fresh.delete("alice")
    for call in (
        lambda: store.verify("alice", probe(0)),
        lambda: store.identify(probe(0)),
        lambda: store.enroll("carol", voice(2)),
    ):
        with pytest.raises(errors.StoreError, match="replaced"):
            call()


@sqlite_only
def test_an_open_store_follows_a_file_that_was_overwritten(store, location, key, tmp_path):
    twin = shutil.copy(location, tmp_path / "twin.db")
    with VoiceStore.open(twin, key=key) as other:
        other.delete("alice")
    store.delete("bob")  # The two files now have the same size and count of changes.
    assert store.identify(probe(0))
    shutil.copy(twin, location)
    assert (store.identify(probe(0)).user, store.identify(probe(1)).user) == (None, "bob")


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("lost", ["enrolments", "a deletion"])
def test_an_index_follows_a_restored_file_that_has_overtaken_it(store, location, tmp_path, lost):
    backup = shutil.copy(location, tmp_path / "backup.db")
    if lost == "enrolments":
        store.enroll_many({str(number): voice(number) for number in (5, 6)})
    else:
        store.delete("alice")
    assert store.identify(probe(1)).user == "bob"
    shutil.copy(backup, location)
    new = {str(number): voice(number) for number in range(10, 30)}
    with VoiceStore.open(location, key=store.vault.key) as other:
        other.enroll_many(new)
    found = [store.identify(probe(number)).user for number in (0, *map(int, new))]
    assert found == ["alice", *new]


def test_a_postgresql_database_with_no_encoding_holds_a_store(cluster):
    url = cluster.new_database("ENCODING 'SQL_ASCII' LOCALE 'C' TEMPLATE template0")
    with VoiceStore.create(url, key=Key.generate(), model=VectorModel()) as store:
        store.enroll("Zoë", voice(1))
        assert store.verify("Zoë", probe(1))
