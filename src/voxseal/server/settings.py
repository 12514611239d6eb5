"""What an operator can set. Light to import, since the command line shows the defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from os import PathLike

from voxseal.errors import SettingError


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is an option of `voxseal serve`. Times are seconds unless named."""

    grammars: Sequence[str | PathLike[str]] = ("en",)
    """The names or paths of those that callers may choose. The first is the default."""

    word_model: str | PathLike[str] | None = None
    verify_tries: int = 5
    verify_delay: float = 30
    verify_max_delay: float = 3600
    identify_tries: int = 20
    identify_delay: float = 2
    identify_max_delay: float = 300
    screen_per_hour: float = 20
    screen_burst: int = 100
    max_upload_mb: float = 20
    upload_timeout: float = 30
    max_requests: int = 64
    queue_timeout: float = 10
    max_diarize_minutes: float = 30
    max_streams: int = 100
    max_token_streams: int = 50
    max_opening_sockets: int = 256
    max_stream_speed: float = 4
    max_message_kb: float = 256
    max_message_rate: float = 500
    stream_idle_timeout: float = 60
    max_stream_minutes: float = 240
    audit_days: float = 90
    audit_entries: int = 5_000_000

    def __post_init__(self) -> None:
        if isinstance(self.grammars, str | PathLike) or not self.grammars:
            raise SettingError('grammars must be a list of one or more, such as ["en", "es"].')
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type in (int, float) and not 0 < value <= 1e9:
                option = field.name.replace("_", "-")
                raise SettingError(f"--{option} must be above 0 and at most 1e9, not {value}.")
