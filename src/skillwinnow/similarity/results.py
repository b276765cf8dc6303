"""Result types of the similarity package."""

from dataclasses import dataclass
from enum import StrEnum, auto

from msgspec import Struct


class DifferenceKind(StrEnum):
    """The clause of the containment rule that a pair of skills violates."""

    STRUCTURE = auto()
    DESCRIPTION = auto()
    NAME = auto()
    REFERENCE = auto()
    INSTRUCTION = auto()
    ORDER = auto()
    CONDITION = auto()
    FRONTMATTER = auto()
    SCHEMA = auto()
    FILE = auto()
    LOADING = auto()


@dataclass(frozen=True)
class Difference:
    """The reason why one skill does not contain another.

    Attributes:
        kind: The violated clause.
        message: A lower-case clause for plans and reports.
    """

    kind: DifferenceKind
    message: str


class Overlap(Struct, frozen=True):
    """Two similar skills. The field names are part of the stored plan format.

    Attributes:
        skills: The names of the two skills.
        similarity: Their weighted cosine similarity, in [0, 1].
        survivors: Each of the two that contains the other; empty if they must not be merged.
        reason: A clause that states the containment or the first difference.
    """

    skills: tuple[str, str]
    similarity: float
    survivors: tuple[str, ...]
    reason: str


@dataclass(frozen=True)
class OverlapReport:
    """The overlap in a library.

    Attributes:
        pairs: Duplicates and similar nearest neighbors, most similar first.
        nearest: For each skill, its nearest neighbors with their similarity, nearest first.
        mean: Each skill's mean similarity to all other skills.
        lexical: True if no embedding model contributed to the similarities.
    """

    pairs: list[Overlap]
    nearest: dict[str, list[tuple[str, float]]]
    mean: dict[str, float]
    lexical: bool
