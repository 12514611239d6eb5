"""The replies, and the parts of the OpenAPI description that FastAPI cannot infer."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from voxseal.server.refusals import STATUSES
from voxseal.server.uploads import MAX_RECORDINGS, USER_HEADER
from voxseal.store.record import MAX_NAME_CHARACTERS


class Verified(BaseModel):
    accepted: bool = Field(description="False for an unknown user too.")


class Identified(BaseModel):
    user: str | None = Field(description="Null if the voice is nobody's.")


class Enrolled(BaseModel):
    user: str = Field(description="The name as stored: Unicode NFC.")
    seconds: float = Field(description="The speech found.")
    missing_seconds: float = Field(description="How much more would make the enrolment reliable.")
    templates: int = Field(description="One, and one more for each addition, up to a cap.")


class Speech(BaseModel):
    seconds: float = Field(description="The speech found.")
    minimum_seconds: float = Field(description="What an enrolment needs in all.")
    good_seconds: float = Field(description="What makes an enrolment reliable.")


class Users(BaseModel):
    users: list[str]


class Deleted(BaseModel):
    deleted: str


class TokenInfo(BaseModel):
    id: str
    scopes: list[str]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Refused(BaseModel):
    error: str = Field(description="A code for programs.", json_schema_extra={"enum": [*STATUSES]})
    detail: str = Field(description="The cause and a remedy, for people.")


def refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    retry = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}
    return {
        status: {
            "model": Refused,
            "description": ", ".join(code for code in STATUSES if STATUSES[code] == status),
            **({"headers": retry} if status in (429, 503) else {}),
        }
        for status in statuses
    }


def upload(*, user: bool, audio: Literal["none", "one", "many"]) -> dict[str, Any]:
    """What `read_upload` takes."""
    file = {
        "type": "string",
        "format": "binary",
        "contentMediaType": "application/octet-stream",
        "description": "WAV, FLAC, MP3, Ogg, m4a, WebM and more. The content tells the format. "
        "Samples with no header need the type `audio/basic`, `audio/PCMA` or `audio/L16; rate=N`.",
    }
    files = {"type": "array", "items": file, "minItems": 1, "maxItems": MAX_RECORDINGS}
    fields: dict[str, Any] = {} if audio == "none" else {"audio": file if audio == "one" else files}
    form = {"type": "object", "properties": fields, "required": [*fields]}
    content: dict[str, Any] = {"multipart/form-data": {"schema": form}}
    if fields:
        content |= {kind: {"schema": file} for kind in ("application/octet-stream", "audio/*")}
    described: dict[str, Any] = {"requestBody": {"required": bool(fields), "content": content}}
    if user:
        fields["user"] = {
            "type": "string",
            "minLength": 1,
            "maxLength": MAX_NAME_CHARACTERS,
            "description": f"The user's name. Required unless the header {USER_HEADER} gives it.",
        }
        described["parameters"] = [
            {
                "name": USER_HEADER,
                "in": "header",
                "schema": {"type": "string"},
                "description": "The user's name as percent-encoded UTF-8, if no form gives it.",
            }
        ]
    return described
