"""Whether a store is sealed or split, and turning the one into the other.

What a split store needs is imported only here and only on demand, since it is an extra.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from voxseal.cpu import Progress
from voxseal.files import PathLike
from voxseal.keyholder.address import KeyHolderAddress, require_extra
from voxseal.models.base import SpeakerModel
from voxseal.store.comparing import Comparer, OtherKindError
from voxseal.store.scoring import ScoringComparer

if TYPE_CHECKING:
    from voxseal.keyholder.transport import Connect
    from voxseal.store.split.comparing import SplitComparer

Result = TypeVar("Result")


class Comparers:
    """One store's `Comparer` of each kind."""

    def __init__(self, sealed: ScoringComparer, connect: "Connect | None") -> None:
        self._sealed, self.vault, self._connect = sealed, sealed.vault, connect
        self.probes = sealed.probes
        self._split: SplitComparer | None = None
        self._latest: Comparer = sealed

    def present(self) -> Comparer:
        """Ask for each call, since another process may split the store."""
        with self.vault.read() as transaction:
            is_split = transaction.state.keyholder is not None
        if is_split:
            self._sealed.forget_templates()
        self._latest = comparer = self._for_split() if is_split else self._sealed
        return comparer

    def decide(self, decision: Callable[[Comparer], Result]) -> Result:
        """Spare the transaction of `present`, since a decision's own shows a change of kind."""
        with suppress(OtherKindError):
            return decision(self._latest)
        return decision(self.present())

    def attach(
        self,
        url: str | None,
        token: str | None,
        ca_file: PathLike | None,
        progress: Progress | None,
    ) -> int:
        """See `VoiceStore.attach_keyholder`."""
        split = self._for_split()
        from voxseal.store.split.encrypting import attach

        with self.vault.read() as transaction:
            address = KeyHolderAddress.of(url, token, ca_file, transaction.state.keyholder)
        moved = attach(self.vault, split.recognisers, address, split.client, progress)
        self._sealed.forget_templates()
        return moved

    def close(self) -> None:
        for comparer in filter(None, (self._sealed, self._split)):
            comparer.close()

    def _for_split(self) -> "SplitComparer":
        if self._split is None:
            require_extra()
            from voxseal.store.split.comparing import SplitComparer

            self._split = SplitComparer(self.vault, self._sealed.recognisers, self._connect)
        return self._split


def first_address(keyholder: str | KeyHolderAddress, model: SpeakerModel) -> KeyHolderAddress:
    """What a new split store keeps, once its key holder has answered."""
    require_extra()
    from voxseal.store.split.encrypting import prepare

    if not isinstance(keyholder, KeyHolderAddress):
        keyholder = KeyHolderAddress.of(keyholder)
    return prepare(keyholder, model)
