"""Write a sample of each format as it is at store format 2, which every later version must open.

    python -m tools.make_sample_formats

The voices are synthetic and the keys are public. Once a release has the samples, never make them
again: a change that they do not survive strands users' files.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.clips import VOICES, enrolment_clips, probe_clip, samples_of
from tests.serving import running
from voxseal import Audio, Authenticator, Key, KeyHolderAddress, VoiceStore
from voxseal.audio.channels import read_speech
from voxseal.audio.degrade import narrow
from voxseal.keyholder.allowance import Limits
from voxseal.keyholder.folder import KeyHolderFolder
from voxseal.keyholder.holder import KeyHolder
from voxseal.lock import PasswordCost, bind_key, lock_file
from voxseal.models.catalog import load_model
from voxseal.server.keyholder import create_keyholder_app
from voxseal.store import auditlog, schema, tokens

TESTS = Path(__file__).absolute().parent.parent / "tests"
FOLDER, LOCKS = TESTS / "store/sample-2", TESTS / "lock/samples"
KEY = Key([b"a public key, only for the tests"])
PASSWORD = "a public password"
CONTENT = b"Every later version of voxseal must be able to read this.\n"
ZOE = "Zoë 🎤"


def in_narrow_band(clips):
    return [Audio(narrow(samples_of(clip)), 16_000) for clip in clips]


def write_models():
    """A trained model of each kind that is new, and a calibration that differs from its own."""
    for voice in VOICES:
        (folder := Path("corpus", voice)).mkdir(parents=True)
        for clip in (*enrolment_clips(voice), probe_clip(voice, 2)):
            shutil.copy(clip, folder)
    expected, speech = {}, read_speech(probe_clip("john"))
    for recipe in ("gmm", "ivector"):
        command(
            "train",
            "corpus",
            "--recipe",
            recipe,
            "--components",
            "4",
            "--out",
            f"{recipe}.voxmodel",
        )
        model = load_model(shutil.copy(f"{recipe}.voxmodel", FOLDER))
        expected[recipe] = {
            "vector": model.embed(speech)[:16].tolist(),
            "centre": model.prior.centre,
        }
    own = replace(load_model(FOLDER / "gmm.voxmodel"), name="gmm.voxmodel")  # Not this path.
    for voice in VOICES:
        shutil.copy(probe_clip(voice), Path("corpus", voice))
    command("calibrate", "corpus", "--model", "gmm.voxmodel")
    shutil.copyfile(next(Path("voxseal/priors").iterdir()), FOLDER / "gmm.prior.json")
    return own, expected | {"calibrated centre": load_model(FOLDER / "gmm.voxmodel").prior.centre}


def command(*arguments):
    subprocess.run([sys.executable, "-m", "voxseal", *arguments], check=True)


def write_sealed_store(model):
    """Two generations, two bands, an addition, a deletion, a rotation, tokens, counts and a log."""
    (path := FOLDER / "public-test.key").write_text(f"# Public. For tests only.\n{KEY.to_text()}\n")
    key = Key.load(path)
    with VoiceStore.create(FOLDER / "sealed.db", key=key, model="paper", fmr=0.01) as store:
        auth = Authenticator(store, prune_every=0)
        auth.enroll(ZOE, enrolment_clips("cori"))
        auth.enroll("gone", enrolment_clips("ljspeech"))
        auth.delete("gone")
        store.upgrade_model(model)
        auth.enroll("John", enrolment_clips("john"))
        auth.enroll("John", probe_clip("john", 2), add=True)
        auth.enroll("Linda", in_narrow_band(enrolment_clips("ljspeech")))
        century = 100 * 365 * 86_400
        valid = tokens.create_token(store.vault, ["login"], label="login form", expires_in=century)
        revoked = tokens.create_token(store.vault, tokens.SCOPES)[1]
        tokens.revoke_token(store.vault, revoked)
        for _ in range(2):
            assert not auth.verify(ZOE, probe_clip("john"), caller=valid[0].id)
        store.rotate_key()
        Path(f"{path}.lock").unlink(missing_ok=True)
        results = {
            user: {voice: store.verify(user, probe_clip(voice)) for voice in VOICES}
            for user in store.users()
        }
        return {
            "users": {user: vars(store.user(user)) for user in store.users()},
            "scores": {
                user: {voice: [each.score, each.threshold] for voice, each in own.items()}
                for user, own in results.items()
            },
            "valid token": valid[1],
            "token expires": valid[0].expires_at,
            "revoked token": revoked,
            "log": [[e.action, e.outcome, e.token_id] for e in auditlog.latest(store.vault, 99)],
        }


def write_split_store(model):
    """With fewer bits than the model's own, since encryption takes several bytes for each."""
    model = replace(model, prior=replace(model.prior, code=model.prior.code | {"bits": 1024}))
    folder = KeyHolderFolder(FOLDER / "keyholder")
    Key([b"a public key for the key holder."]).save(folder.key_file)
    with running(create_keyholder_app(KeyHolder(folder.key, Limits()), folder)) as url:
        address = KeyHolderAddress.of(url, folder.add_caller())
        path = FOLDER / "split.db"
        with VoiceStore.create(path, key=KEY, model=model, fmr=0.01, keyholder=address) as store:
            store.enroll("John", enrolment_clips("john"))
            store.enroll(ZOE, enrolment_clips("cori"))


def write_locks(model):
    """Narrowband locks, since only they have format 2. Each holds its model."""
    clips, cost = in_narrow_band(enrolment_clips("john")), PasswordCost(mebibytes=8, passes=1)
    Path("content").write_bytes(CONTENT)
    out = LOCKS / "format-2.voxlock"
    code = lock_file("content", clips, out, password=PASSWORD, cost=cost, model=model)
    bound = bind_key(clips, key=KEY, model=model)
    (LOCKS / "format-2-key.voxlock").write_bytes(bound.record)
    expected = {"file's code": code, "key's code": bound.recovery_code, "key": bound.key.hex()}
    write_json(LOCKS / "format-2.json", expected)


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


if schema.FORMAT != 2 or FOLDER.exists():
    sys.exit(__doc__)
FOLDER.mkdir()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["XDG_DATA_HOME"] = scratch
    trained, models = write_models()
    write_json(FOLDER / "expected.json", write_sealed_store(trained) | {"models": models})
    write_split_store(trained)
    write_locks(trained)
