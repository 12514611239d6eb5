"""Write the files of format 1 that every later version must open. Their voices are synthetic.

They are evidence only if the first release, commit 292b757, writes them, so this uses its API:

    git worktree add ../release 292b757
    PYTHONPATH=../release/src python tools/make_sample_store.py
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from voxseal import Key, VoiceStore
from voxseal.audio.channels import read_speech
from voxseal.models.catalog import load_model
from voxseal.server.service import Service
from voxseal.store import auditlog, schema, tokens

ROOT = Path(__file__).absolute().parent.parent
CLIPS, FOLDER = ROOT / "src/voxseal/audio/demo_clips", ROOT / "tests/store/sample"
PROBE = CLIPS / "john-probe-1.opus"


def write_store():
    """Two users, an addition, a deletion, a rotation, two tokens, two failures and their log."""
    key = Key.generate()
    key.save(FOLDER / "public-test.key")
    with VoiceStore.create(FOLDER / "format-1.db", key=key, model="paper", fmr=0.01) as store:
        for user, voice in {"John": "john", "gone": "ljspeech", "Zoë 🎤": "cori"}.items():
            store.enroll(user, sorted(CLIPS.glob(f"{voice}-enroll-*.opus")))
        store.enroll("John", CLIPS / "john-probe-2.opus", add=True)
        store.delete("gone")
        token, valid = tokens.create_token(store.vault, ["verify", "list"], label="login form")
        revoked = tokens.create_token(store.vault, tokens.SCOPES)[1]
        tokens.revoke_token(store.vault, revoked)
        service = Service(store)
        for _ in range(2):
            assert not service.verify(token, "Zoë 🎤", PROBE)
        store.rotate_key()
        (FOLDER / "public-test.key.lock").unlink(missing_ok=True)
        return {
            "scores": {user: store.verify(user, PROBE).score for user in store.users()},
            "threshold": store.info().threshold,
            "valid token": valid,
            "revoked token": revoked,
            "log": [[e.action, e.outcome, e.token_id] for e in auditlog.latest(store.vault, 99)],
        }


def write_model():
    """A trained model, and a calibration of it that differs from its own."""
    for clip in CLIPS.glob("*.opus"):
        (folder := Path("corpus", clip.name.partition("-")[0])).mkdir(parents=True, exist_ok=True)
        shutil.copy(clip, folder)
    for command in (
        "train corpus --recipe paper --components 4 --out trained.voxmodel",
        "calibrate corpus --model trained.voxmodel",
    ):
        subprocess.run([sys.executable, "-m", "voxseal", *command.split()], check=True)
    shutil.copy("trained.voxmodel", FOLDER)
    shutil.copy(next(Path("voxseal/priors").iterdir()), FOLDER / "trained.prior.json")
    model = load_model("trained.voxmodel")
    return {"vector": model.embed(read_speech(PROBE))[:16].tolist(), "centre": model.prior.centre}


if schema.FORMAT != 1:
    sys.exit(__doc__)
shutil.rmtree(FOLDER)
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["XDG_DATA_HOME"] = scratch
    expected = write_store() | write_model()
(FOLDER / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
