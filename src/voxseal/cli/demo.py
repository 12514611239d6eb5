"""`demo`: the whole job on bundled synthetic voices."""

from pathlib import Path

from typer import Exit

from voxseal.cli.output import say

_CLIPS = Path(__file__).parents[1] / "audio/demo_clips"
_USERS = ("john", "cori")
_STRANGER = "ljspeech"


def demo_command() -> None:
    """Enrol, verify and identify synthetic voices. Works offline and leaves nothing behind."""
    from voxseal import Key, VoiceStore

    say("The voices are synthetic. The store is in memory and uses the bundled gmm model.")
    as_expected = []
    with VoiceStore.create(":memory:", key=Key.generate(), model="gmm") as store:
        say("\nEnrol")
        for user in _USERS:
            done = store.enroll(user, sorted(_CLIPS.glob(f"{user}-enroll-*.opus")))
            say(f"  {user}: {done.seconds:.1f} s of speech")

        say("\nVerify: each says a new sentence and claims to be john")
        for voice in (*_USERS, _STRANGER):
            result = store.verify("john", _CLIPS / f"{voice}-probe-1.opus")
            as_expected.append(result.accepted == (voice == "john"))
            say(
                f"  {voice:<9} {'accepted' if result else 'rejected'}"
                f"  (score {result.score:.3f}, threshold {result.threshold:.3f})"
            )

        say("\nIdentify: who is speaking?")
        for voice in ("john", _STRANGER):
            found = store.identify(_CLIPS / f"{voice}-probe-2.opus")
            as_expected.append(found.user == (voice if voice in _USERS else None))
            say(f"  {voice:<9} -> {found.user or 'unknown'}")

        say("\nStored for each user: a keyed hash and a sealed record. No name, audio or vector.")
        with store.vault.read() as transaction:
            for _, tag, sealed in next(transaction.pages()):
                say(f"  {tag.hex()}  {sealed[:12].hex()}... ({len(sealed):,} bytes)")

    say("\nNext, with real voices: voxseal init, then voxseal enroll NAME RECORDING...")
    raise Exit(0 if all(as_expected) else 1)
