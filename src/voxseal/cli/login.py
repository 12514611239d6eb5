"""`voxseal login`."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Exit, Option

from voxseal.cli.options import CALLER, JsonOption, StoreOptions, WordModelOption, grouped
from voxseal.cli.output import note, say_result
from voxseal.cli.recordings import RecordingOptions, is_pipe
from voxseal.errors import SettingError


@grouped
def login_command(
    user: Annotated[str, Argument(help="Who the speaker claims to be.")],
    audio: Annotated[
        str | None, Argument(help="A pipe or -, or with --challenge a recording.")
    ] = None,
    grammar: Annotated[
        str,
        Option(metavar="NAME|PATH", help="en, es, en-digits, es-digits, or a grammar file."),
    ] = "en",
    ask: Annotated[
        bool, Option("--ask", help="Only print a challenge, for a later --challenge.")
    ] = False,
    challenge: Annotated[
        str | None, Option(metavar="ID", help="The challenge from --ask that AUDIO answers.")
    ] = None,
    word_model: WordModelOption = None,
    *,
    heard: RecordingOptions,
    store: StoreOptions,
    as_json: JsonOption = False,
) -> None:
    """Have the user read a fresh sentence. Exits with 0 if accepted, 1 if rejected, 2 on an error.

    Both the words and the voice must be right, so an earlier recording does not pass.
    """
    from voxseal.auth.authenticator import Authenticator

    _check_choice(audio, heard.mic, ask, challenge)
    with store.open(heard.model, heard.threads) as voices:
        # One call is all that this process makes, so it cannot leave pruning to chance.
        auth, text = Authenticator(voices, word_model=word_model, prune_every=1), None
        if not ask:
            voices.load_models()  # So that a missing one shows before anybody has to speak.
        if challenge is None:
            asked = auth.challenge(user, grammar=grammar)
            if ask:
                say_result(asdict(asked), f"{asked.text}\n{asked.id}", as_json=as_json)
                return
            challenge, text = asked.id, asked.text
            note(f"Read aloud: {text}")
        reply = heard.probe(audio, reading=text)
        result = auth.verify(user, reply, challenge=challenge, channel=heard.channel, caller=CALLER)
    verdict = "Accepted" if result else "Rejected: the words or the voice did not match."
    say_result(asdict(result), verdict, as_json=as_json)
    raise Exit(0 if result else 1)


def _check_choice(audio: str | None, mic: bool, ask: bool, challenge: str | None) -> None:
    if ask:
        if mic or audio is not None or challenge is not None:
            raise SettingError("--ask only prints a challenge, so give it no recording.")
    elif mic == (audio is not None):
        raise SettingError("Give one reply: --mic, or - for standard input.")
    elif mic and challenge is not None:
        raise SettingError("--mic shows a sentence of its own, so leave out --challenge.")
    elif audio is not None and challenge is None and not is_pipe(audio):
        raise SettingError(
            "A file cannot answer a sentence that has not been drawn yet. Use --mic, or get a "
            "sentence with --ask, record it, and give its id with --challenge."
        )
