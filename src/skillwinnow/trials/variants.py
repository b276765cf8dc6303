"""The library that one rollout runs on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from skillwinnow.changes import Offer, StagedLibrary
from skillwinnow.runs.keys import compute_digest


@dataclass(frozen=True)
class LibraryVariant:
    stage: StagedLibrary
    name: str  # a digest of the decisions
    removed: frozenset[str]
    withheld: frozenset[str] | None = None  # withheld at random; None if not randomized
    offer_overrides: tuple[Offer, ...] = ()  # Replace the staged offers of the same name.

    @property
    def key(self) -> str:
        return compute_digest(self.name, sorted(self.withheld or ()), *self.offer_overrides)

    @property
    def offers(self) -> list[Offer]:
        overrides = {offer.name: offer for offer in self.offer_overrides}
        offers = (overrides.get(offer.name, offer) for offer in self.stage.offers)
        return [offer for offer in offers if offer.name not in (self.withheld or ())]

    def is_unavailable(self, skill: str) -> bool:
        return skill in self.removed or skill in (self.withheld or ())

    def withhold_skills(self, withheld: Iterable[str]) -> LibraryVariant:
        return replace(self, withheld=frozenset(withheld))
