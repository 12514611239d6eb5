import hmac
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxseal import Key
from voxseal.errors import DamagedError, FileError, WrongKeyError
from voxseal.protect.keys import derive
from voxseal.protect.sealing import Sealer


def test_derivation_is_hkdf_as_in_rfc_5869():
    extracted = hmac.digest(b"salt", b"secret", "sha256")
    expected = hmac.digest(extracted, b"voxseal/1/purpose\x01", "sha256")
    assert derive(b"secret", "purpose", salt=b"salt") == expected


def test_a_key_file_is_private_and_never_overwritten(tmp_path):
    key, path = Key.generate(), tmp_path / "new folder" / "key"
    key.save(path)
    with pytest.raises(FileError, match="already exists"):
        Key.generate().save(path)
    assert Key.load(path) == key
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("form", ["{}", "\ufeff{}\r\n", "\n\n  {}  \n\n", "# staging\n{} # new"])
def test_a_key_is_read_as_editors_save_it(tmp_path, form):
    key = Key.generate()
    (tmp_path / "key").write_bytes(form.format(key.to_text()).encode())
    assert Key.load(tmp_path / "key") == key


def test_a_long_key_file_is_read_whole_or_refused(tmp_path):
    key = Key.generate()
    (tmp_path / "key").write_text(f"{Key.generate().to_text()}\n#{'x' * 100_000}\n{key.to_text()}")
    assert Key.load(tmp_path / "key").split()[1] == key
    with (tmp_path / "key").open("ab") as file:
        file.truncate(1 << 25)
    with pytest.raises(WrongKeyError, match="over 16 MiB"):
        Key.load(tmp_path / "key")


def test_retired_keys_open_but_are_not_saved_and_a_bad_one_hides_no_other(tmp_path):
    key, older, old = (Key.generate() for _ in range(3))
    key.save(tmp_path / "key")
    (tmp_path / "key.retired").write_text(f"{older.to_text()}\nvoxseal-key-1-cut\n{old.to_text()}")
    loaded = Key.load(tmp_path / "key")
    assert loaded.split() == (loaded + key).split() == [key, old, older]
    assert loaded.to_text() == key.to_text()


def test_several_keys_keep_their_order():
    first, second = Key.generate(), Key.generate()
    assert Key.from_text((first + second + first).to_text()).split() == [first, second]


def test_bad_keys_are_refused_without_being_shown():
    text = Key([bytes(32)]).to_text()
    for bad, cause in [
        ("", "not a voxseal"),
        (text[:-1], "not a"),
        (text.replace("aa", "ab", 1), "checksum"),
    ]:
        with pytest.raises(WrongKeyError, match=cause) as caught:
            Key.from_text(bad)
        assert "aaaa" not in str(caught.value)


def test_a_key_given_as_a_path_is_not_shown(tmp_path):
    key = Key.generate()
    for call in (Key.load, key.save):
        with pytest.raises(WrongKeyError, match="VOXSEAL_KEY") as caught:
            call(tmp_path / key.to_text())
        assert key.to_text() not in str(caught.value)


def test_a_key_does_not_turn_into_its_secret():
    key = Key.generate()
    assert key.to_text()[-20:] not in f"{key!r} {key}"
    with pytest.raises(TypeError):
        bytes(key)


@given(st.binary(), st.binary(), st.integers(min_value=0))
def test_sealed_bytes_open_only_unchanged_and_in_their_place(plain, context, position):
    sealer = Sealer(bytes(32))
    sealed = sealer.seal(plain, context)
    assert sealer.open(sealed, context) == plain
    assert sealer.seal(plain, context) != sealed
    altered = bytearray(sealed)
    altered[position % len(sealed)] ^= 1
    for attempt in [(bytes(altered), context), (sealed, context + b"x"), (sealed[:9], context)]:
        with pytest.raises(DamagedError):
            sealer.open(*attempt)
