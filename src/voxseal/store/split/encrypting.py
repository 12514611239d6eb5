"""Encrypting templates for a key holder: a new user's, or all of a store's."""

import secrets
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from voxseal.binary.randomness import PUBLIC_SEED
from voxseal.cpu import Progress, single_threaded
from voxseal.errors import DamagedError
from voxseal.keyholder.address import KeyHolderAddress
from voxseal.keyholder.client import KeyHolderClient
from voxseal.keyholder.transport import HttpTransport
from voxseal.models.base import SpeakerModel
from voxseal.models.catalog import require_calibration
from voxseal.protect.schemes.split.pads import PERSON_BYTES, EncryptedTemplate
from voxseal.recognition.bands import Band
from voxseal.recognition.keyed import band_schemes
from voxseal.recognition.profiles import Reference
from voxseal.recognition.scheme import BandScheme
from voxseal.store.copying import rebuild_if_damaged
from voxseal.store.encrypted import EncryptedDatabase
from voxseal.store.recognisers import Recognisers
from voxseal.store.record import Record
from voxseal.store.split.matcher import cohort_size, encoding_of
from voxseal.store.transaction import Transaction

_Clients = Callable[[KeyHolderAddress], KeyHolderClient]


def encrypted(
    record: Record, schemes: Mapping[Band, BandScheme], person: bytes | None, public_key: bytes
) -> Record:
    """Without a `person`, the voice is taken to be new to the store."""
    person = person or secrets.token_bytes(PERSON_BYTES)

    def encrypt(band: Band, template: bytes) -> bytes:
        signs, sketch = encoding_of(schemes[band]).of_template(template)
        return EncryptedTemplate.of(signs, sketch, person, public_key).to_bytes()

    return _changed(record, encrypt)


def prepare(address: KeyHolderAddress, model: SpeakerModel) -> KeyHolderAddress:
    """Check all that a new split store needs. Return `address` with the key holder's key."""
    cohort_size(band_schemes(require_calibration(model), model.dimension, PUBLIC_SEED))
    with closing(HttpTransport(address)) as transport:
        return replace(address, public_key=KeyHolderClient(address, transport).newest_key().hex())


@single_threaded()
def attach(
    vault: EncryptedDatabase,
    recognisers: Recognisers,
    address: KeyHolderAddress,
    connect: _Clients,
    progress: Progress | None,
) -> int:
    """Put every template under the newest key at `address`, all or none. Return the users moved."""
    rebuild_if_damaged(vault)
    with vault.write() as transaction:
        before = transaction.state.keyholder
        # A split store believes only the holder of its present key.
        known = replace(address, public_key=before.public_key if before else "")
        address = replace(address, public_key=connect(known).newest_key().hex())
        if before and before.public_key == address.public_key:
            transaction.save(keyholder=address)
            return 0
        change = (
            _renewing(connect(address))
            if before
            else _encrypting(transaction, recognisers, address)
        )
        transaction.save(keyholder=address)
        # Under a new data key, so that what a database keeps of the old rows does not open with it.
        keys = transaction.keys.rotated(transaction.keys.key)
        transaction.reseal(
            keys, progress, lambda plain: change(Record.from_bytes(plain)).to_bytes()
        )
        if vault.damaged and not before:
            raise DamagedError(
                f"{vault.damaged} record(s) are damaged, and would keep their templates without "
                "encryption. Nothing was changed. Run `voxseal delete --damaged` first."
            )
        transaction.outdate_indexes()
    return transaction.state.users - vault.damaged


def _encrypting(
    transaction: Transaction, recognisers: Recognisers, address: KeyHolderAddress
) -> Callable[[Record], Record]:
    """This is the last moment at which templates can be compared, to find who is one person."""
    every = recognisers.of(transaction)
    matchers = {n: recognisers.deciding(transaction, each).matcher for n, each in every.items()}
    labels: dict[tuple[int, int], bytes] = {}
    for matcher in matchers.values():
        cohort_size(matcher.schemes)  # It refuses a model that cannot be split.

    def encrypt(record: Record) -> Record:
        matcher, person = matchers[record.generation], None
        if len(same := np.flatnonzero(~matcher.cohort.strangers([record.profile])[0])):
            whose = record.generation, int(same[0])
            person = labels.setdefault(whose, secrets.token_bytes(PERSON_BYTES))
        return encrypted(record, matcher.schemes, person, bytes.fromhex(address.public_key))

    return encrypt


def _renewing(client: KeyHolderClient) -> Callable[[Record], Record]:
    def renew(record: Record) -> Record:
        old = [each for reference in record.profile.values() for each in reference.templates]
        new = iter(client.renewed([*map(EncryptedTemplate.from_bytes, old)]))
        return _changed(record, lambda *_: next(new).to_bytes())

    return renew


def _changed(record: Record, change: Callable[[Band, bytes], bytes]) -> Record:
    profile = {
        band: Reference(tuple(change(band, each) for each in own.templates), own.cohesion)
        for band, own in record.profile.items()
    }
    return replace(record, profile=profile)
