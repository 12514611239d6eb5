"""The data routes. Names travel in a header or a form, never in a URL, which proxies log."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response, Security
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from voxseal.audio.recording import MAX_CHANNELS
from voxseal.cpu import Result
from voxseal.recognition.decisions import GOOD_ENROLMENT_SECONDS
from voxseal.recognition.embedder import MIN_ENROLMENT_SECONDS
from voxseal.server import description as replies
from voxseal.server.capacity import Slots
from voxseal.server.description import refusals, upload
from voxseal.server.exchange import Metrics
from voxseal.server.refusals import RefusalError
from voxseal.server.service import Service, speech_seconds, within_one_limit
from voxseal.server.uploads import Upload, read_upload
from voxseal.store.tokens import Token

router = APIRouter(prefix="/v1", responses=refusals(401, 503))

_BEARER = HTTPBearer(auto_error=False, description="From `voxseal token create`.")
_UPLOADING = (400, 403, 408, 413, 415, 422)

Mode = Literal["new", "add", "replace"]
Channel = Annotated[
    int | None, Query(ge=1, le=MAX_CHANNELS, description="The speaker's channel, counting from 1.")
]


class Call:
    """A request that holds a slot and has shown its token."""

    token: Token

    def __init__(self, request: Request, response: Response) -> None:
        self._request, self._response = request, response
        self.service: Service = request.app.state.service
        self.auth = self.service.auth
        self.slots: Slots = request.app.state.slots
        self.metrics: Metrics = request.app.state.metrics

    async def upload(self) -> Upload:
        return await read_upload(self._request, self.service.settings)

    async def run(self, action: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Call one of the authenticator's methods as this token."""
        job = partial(action, *arguments, caller=self.token.id, **options)
        return await self.slots.run(self.service.run, job)

    def report_damage(self) -> None:
        """Say in a header when a reply that is about all users had to leave some out."""
        if damaged := self.auth.store.damaged:
            self._response.headers["Voxseal-Damaged"] = str(damaged)


def _needs(scope: str | None) -> Any:
    """The token is checked before any of the body is read."""

    async def admit(
        request: Request,
        response: Response,
        bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)],
    ) -> AsyncIterator[Call]:
        if bearer is None:
            raise RefusalError("unauthorized", "Send the header `Authorization: Bearer TOKEN`.")
        call = Call(request, response)
        with call.slots.take():
            call.token = await call.slots.run(call.service.authorise, bearer.credentials, scope)
            yield call

    return Security(admit, scopes=[scope] if scope else [])


@router.post(
    "/verify", responses=refusals(*_UPLOADING, 429), openapi_extra=upload(user=True, audio="one")
)
async def verify(
    call: Annotated[Call, _needs("verify")], channel: Channel = None
) -> replies.Verified:
    """Is this the user's voice? A rejection is a 200 too: read `accepted`."""
    sent = await call.upload()
    accepted = bool(
        await call.run(call.auth.verify, sent.user(), sent.recording(), channel=channel)
    )
    call.metrics.decisions.labels("verify", "accepted" if accepted else "rejected").inc()
    return replies.Verified(accepted=accepted)


@router.post(
    "/identify", responses=refusals(*_UPLOADING, 429), openapi_extra=upload(user=False, audio="one")
)
async def identify(
    call: Annotated[Call, _needs("identify")], channel: Channel = None
) -> replies.Identified:
    """Whose voice is this?"""
    sent = await call.upload()
    user = (await call.run(call.auth.identify, sent.recording(), channel=channel)).user
    call.metrics.decisions.labels("identify", "found" if user else "unknown").inc()
    call.report_damage()
    return replies.Identified(user=user)


@router.post(
    "/enroll",
    responses=refusals(*_UPLOADING, 404, 409),
    openapi_extra=upload(user=True, audio="many"),
)
async def enroll(
    call: Annotated[Call, _needs("enroll")],
    mode: Annotated[Mode, Query(description="`add` improves a user; `replace` restarts.")] = "new",
    channel: Channel = None,
) -> replies.Enrolled:
    """Enrol a user from one or more recordings. The enrolment is durable once this answers."""
    sent = await call.upload()
    user, speech = sent.user(), within_one_limit(sent.recordings(), channel)
    done = await call.run(
        call.auth.enroll, user, speech, add=mode == "add", replace=mode == "replace"
    )
    return replies.Enrolled(**vars(done), missing_seconds=done.missing_seconds)


@router.post(
    "/speech", responses=refusals(*_UPLOADING), openapi_extra=upload(user=False, audio="one")
)
async def speech(
    call: Annotated[Call, _needs("enroll")], channel: Channel = None
) -> replies.Speech:
    """How much would this recording add to an enrolment? Nothing is stored or compared."""
    sent = await call.upload()
    job = partial(speech_seconds, sent.recording(), channel=channel)
    seconds = await call.slots.run(call.service.run, job)
    return replies.Speech(
        seconds=seconds, minimum_seconds=MIN_ENROLMENT_SECONDS, good_seconds=GOOD_ENROLMENT_SECONDS
    )


@router.post(
    "/delete",
    responses=refusals(400, 403, 404, 408, 413, 415),
    openapi_extra=upload(user=True, audio="none"),
)
async def delete(call: Annotated[Call, _needs("delete")]) -> replies.Deleted:
    """Delete a user and their attempt count."""
    user = (await call.upload()).user()
    await call.run(call.auth.delete, user)
    return replies.Deleted(deleted=user)


@router.get("/users", responses=refusals(403))
async def users(call: Annotated[Call, _needs("list")]) -> replies.Users:
    """List the enrolled users."""
    names = await call.run(call.auth.users)
    call.report_damage()
    return replies.Users(users=names)


@router.get("/token")
async def token(call: Annotated[Call, _needs(None)]) -> replies.TokenInfo:
    """What may this token do?"""
    return replies.TokenInfo(id=call.token.id, scopes=list(call.token.scopes))
