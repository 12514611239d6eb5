"""One stream: audio goes to the authenticator's listener, and its turns come back as events."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from functools import partial

from voxseal.audio.raw import sample_bytes
from voxseal.cpu import Result
from voxseal.errors import VoxsealError
from voxseal.recognition.formats import turn_as_json
from voxseal.recognition.turns import Turn, Watch
from voxseal.server.capacity import Slots
from voxseal.server.exchange import Metrics
from voxseal.server.live.admission import Ticket
from voxseal.server.live.messages import Gap, Reader, Sound
from voxseal.server.live.pace import Pace
from voxseal.server.live.peer import Event, Peer
from voxseal.server.refusals import RefusalError
from voxseal.server.service import Service, screens
from voxseal.store.tokens import Token

# The listener works in steps of about this, so a hop to a thread for less would be wasted.
_GATHERED_SECONDS = 0.16

# After these, what was heard is still the caller's to know. After a revocation it is not.
_AUDIO_ENDS = ("bad_request", "cut_off", "too_fast", "too_large", "too_slow")


class Stream:
    """Takes one step at a time: nothing is read while audio is analysed or an event waits.

    So the network holds back a caller who is ahead, and the listener is never used by two threads.
    """

    def __init__(
        self,
        reader: Reader,
        emit: Callable[[Event], Awaitable[None]],
        *,
        service: Service,
        slots: Slots,
        metrics: Metrics,
    ) -> None:
        self._reader, self._emit = reader, emit
        self._service, self._slots, self._metrics = service, slots, metrics
        opening = reader.opening
        self._bytes_a_second = opening.rate * sample_bytes(opening.encoding)
        self._watch = None if opening.user is None else Watch(opening.user)
        self._pace = Pace(service.settings)
        self._gathered = defaultdict[int, bytearray](bytearray)
        self._clocks = defaultdict[int, float](float)

    async def run(self, peer: Peer, ticket: Ticket) -> None:
        """Listen until the peer says `stop`. Any other end is an error."""
        stack = ExitStack()
        try:
            await self._call(partial(self._open, stack, ticket.token))
            await self._emit({"event": "ready"})
            self._pace.note_audio()
            await self._listen(peer, ticket)
        finally:
            await self._call(stack.close)

    async def _listen(self, peer: Peer, ticket: Ticket) -> None:
        try:
            while (pieces := self._reader.read(await self._next(peer, ticket))) is not None:
                for piece in pieces:
                    await (self._hear(piece) if isinstance(piece, Sound) else self._skip(piece))
        except RefusalError as refusal:
            if refusal.code in _AUDIO_ENDS:
                with suppress(VoxsealError):  # The first cause is the one to tell.
                    await self._finish()
            raise
        await self._finish()

    async def _finish(self) -> None:
        for channel in sorted(self._gathered):
            await self._push(channel)
        await self._report(await self._call(self._live.finish))

    def _open(self, stack: ExitStack, token: Token) -> None:
        asked = self._reader.opening
        self._live = stack.enter_context(
            self._service.auth.listen(
                rate=asked.rate,
                encoding=asked.encoding,
                user=asked.user,
                among=asked.among,
                screen=asked.user is None and screens(token),
                caller=token.id,
            )
        )

    async def _next(self, peer: Peer, ticket: Ticket) -> str | bytes:
        while True:
            self._pace.check_time()
            await ticket.check_if_due()
            try:
                async with asyncio.timeout_at(min(ticket.due, self._pace.deadline)):
                    message = await peer.receive()
            except TimeoutError:
                continue
            self._pace.count_message()
            return message

    async def _hear(self, sound: Sound) -> None:
        self._advance(sound.channel, len(sound.data) / self._bytes_a_second)
        self._gathered[sound.channel] += sound.data
        if len(self._gathered[sound.channel]) >= _GATHERED_SECONDS * self._bytes_a_second:
            await self._push(sound.channel)
        self._pace.note_audio()

    async def _skip(self, gap: Gap) -> None:
        start = self._clocks[gap.channel]
        self._advance(gap.channel, gap.seconds)
        await self._push(gap.channel)
        skip = partial(self._live.skip, gap.seconds, channel=gap.channel)
        await self._report(await self._call(skip))
        if gap.lost:
            self._metrics.streamed.labels("lost").inc(gap.seconds)
            times = {"start": round(start, 3), "end": round(start + gap.seconds, 3)}
            await self._emit({"event": "lost", **times, "channel": gap.channel})

    def _advance(self, channel: int, seconds: float) -> None:
        self._clocks[channel] += seconds
        self._pace.check_audio(self._clocks[channel])

    async def _push(self, channel: int) -> None:
        if data := bytes(self._gathered.pop(channel, b"")):
            self._metrics.streamed.labels("heard").inc(len(data) / self._bytes_a_second)
            await self._report(await self._call(partial(self._live.push, data, channel=channel)))

    async def _report(self, turns: list[Turn]) -> None:
        for turn in turns:
            fields = turn_as_json(turn)
            await self._emit({"event": "turn", **fields})
            if self._watch and (change := self._watch.follow(turn)):
                self._metrics.decisions.labels("listen", change).inc()
                await self._emit({"event": change, **fields})

    async def _call(self, action: Callable[[], Result]) -> Result:
        return await self._slots.run(self._service.run_live, action)
