"""Write the store that every later release must open. Its voices are synthetic.

Run it only until the first release; after that, a change of format needs a migration.

Usage: python tools/make_sample_store.py
"""

import json
from pathlib import Path

from voxseal import Key, VoiceStore

ROOT = Path(__file__).parent.parent
CLIPS, FOLDER = ROOT / "src/voxseal/audio/demo_clips", ROOT / "tests/store/sample"

for old in FOLDER.glob("*"):
    old.unlink()
key = Key.generate()
key.save(FOLDER / "public-test.key")
with VoiceStore.create(FOLDER / "format-1.db", key=key, model="paper", fmr=0.01) as store:
    for user, voice in {"John": "john", "Zoë 🎤": "cori"}.items():
        store.enroll(user, sorted(CLIPS.glob(f"{voice}-enroll-*.opus")))
    store.enroll("John", CLIPS / "john-probe-2.opus", add=True)
    scores = {user: store.verify(user, CLIPS / "john-probe-1.opus").score for user in store.users()}
(FOLDER / "scores.json").write_text(json.dumps(scores) + "\n")
