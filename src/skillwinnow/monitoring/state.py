"""The state that `watch` persists between calls, and the monitoring state directory."""

import time
from pathlib import Path

from msgspec import Struct, field

from skillwinnow.changes.snapshots import FORMAT, read_record, write_record
from skillwinnow.core.paths import get_library_state_directory
from skillwinnow.library import Library


class WatchState(Struct, kw_only=True):
    """The record of the last curation by `watch`, which lets it handle each trigger once.

    Attributes:
        curated_at: The time of the last curation, or of the first call of `watch`.
        min_skill_count: The library's smallest size since then.
        plan_path: The path of the last plan.
        budget: The rollout budget of that plan's verification.
        could_apply: Whether that call was allowed to apply the plan.
        handled_until: For each trigger kind, the end of the logs when it was last handled.
        proposed_skills: The skills that were proposed for a restore or had completed probation.
        changed_at: The time of the last change point; earlier runs get less weight.
        regression_times: For each skill whose change caused a regression, the detection time.
    """

    format: int = FORMAT
    curated_at: float = field(default_factory=lambda: time.time(), name="curated")
    min_skill_count: int = field(name="skills")
    plan_path: str = field(default="", name="plan")
    budget: int = 0
    could_apply: bool = field(default=False, name="applying")
    handled_until: dict[str, float] = field(default={}, name="answered")
    proposed_skills: list[str] = field(default=[], name="proposed")
    changed_at: float | None = None
    regression_times: dict[str, float] = field(default={}, name="spared")

    @classmethod
    def load(cls, library: Library) -> WatchState:
        path = get_state_directory(library) / "watch.json"
        return read_record(path, cls) if path.exists() else cls(min_skill_count=len(library))

    def save(self, library: Library) -> None:
        write_record(get_state_directory(library) / "watch.json", self)


def get_state_directory(library: Library, *parts: str) -> Path:
    return get_library_state_directory(library.path, "upkeep", *parts)
