"""`demo`: enrolment, verification, identification and a conversation, on synthetic voices."""

from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from voxseal.cli.output import say

if TYPE_CHECKING:
    from voxseal import VoiceStore

_CLIPS = Path(__file__).parents[1] / "audio/demo_clips"
_USERS = ("john", "cori")
_STRANGER = "ljspeech"

# Each turn is two sentences that nobody enrolled with: `gmm` cannot separate shorter turns.
_CONVERSATION = (
    ("john", "probe"),
    (_STRANGER, "probe"),
    ("cori", "probe"),
    (_STRANGER, "enroll"),
)


def demo_command() -> None:
    """Recognise synthetic voices, alone and in a conversation. Works offline and saves nothing."""
    from voxseal import Key, VoiceStore

    say("The voices are synthetic. The store is in memory and uses the bundled gmm model.")
    with VoiceStore.create(":memory:", key=Key.generate(), model="gmm") as store:
        _enrol(store)
        as_expected = [_verify(store), _identify(store), _diarize(store)]
        _show_records(store)
    say("\nNext, with real voices: voxseal init, then voxseal enroll NAME RECORDING...")
    raise Exit(0 if all(as_expected) else 1)


def _enrol(store: "VoiceStore") -> None:
    say("\nEnrol")
    for user in _USERS:
        done = store.enroll(user, sorted(_CLIPS.glob(f"{user}-enroll-*.opus")))
        say(f"  {user}: {done.seconds:.1f} s of speech")


def _verify(store: "VoiceStore") -> bool:
    say("\nVerify: each says a new sentence and claims to be john")
    accepted = []
    for voice in (*_USERS, _STRANGER):
        if result := store.verify("john", _CLIPS / f"{voice}-probe-1.opus"):
            accepted.append(voice)
        say(
            f"  {voice:<9} {'accepted' if result else 'rejected'}"
            f"  (score {result.score:.3f}, threshold {result.threshold:.3f})"
        )
    return accepted == ["john"]


def _identify(store: "VoiceStore") -> bool:
    say("\nIdentify: who is speaking?")
    found = []
    for voice in ("john", _STRANGER):
        found.append(store.identify(_CLIPS / f"{voice}-probe-2.opus").user)
        say(f"  {voice:<9} -> {found[-1] or 'unknown'}")
    return found == ["john", None]


def _diarize(store: "VoiceStore") -> bool:
    import numpy as np

    from voxseal import Audio
    from voxseal.audio.decode import decode
    from voxseal.audio.recording import RATE

    voices = [voice for voice, _ in _CONVERSATION]
    say(f"\nDiarize: who speaks when? One recording has {', then '.join(voices)}")
    clips = [
        decode(_CLIPS / f"{voice}-{kind}-{number}.opus").samples[0]
        for voice, kind in _CONVERSATION
        for number in (1, 2)
    ]
    turns = store.diarize(Audio(np.concatenate(clips), RATE))
    for turn in turns:
        name = turn.user or "unknown"
        say(f"  {turn.start:4.1f} to {turn.end:4.1f} s  speaker {turn.speaker}  {name}")
    return [turn.user for turn in turns] == [each if each in _USERS else None for each in voices]


def _show_records(store: "VoiceStore") -> None:
    say("\nStored for each user: a keyed hash and a sealed record. No name, audio or vector.")
    with store.vault.read() as transaction:
        for _, tag, sealed in next(transaction.pages()):
            say(f"  {tag.hex()}  {sealed[:12].hex()}... ({len(sealed):,} bytes)")
