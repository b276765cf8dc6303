"""The schema of skillwinnow.toml. `skillwinnow.library.config` reads and validates the file."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from skillwinnow.core.errors import InputError

PositiveInt = Annotated[int, Meta(ge=1)]
PositiveFloat = Annotated[float, Meta(gt=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Confidence = Annotated[float, Meta(ge=0.5, lt=1)]
Margin = Annotated[float, Meta(gt=0, lt=1)]
TriggerKind = Literal[
    "size", "success_drop", "age", "task_mix", "model", "growth",
    "regression", "restore", "probation"
]  # fmt: skip


class TypeThresholds(Struct, forbid_unknown_fields=True):
    """A `[thresholds.by_type.NAME]` table: overrides for one task type."""

    min_runs: PositiveInt | None = None
    confidence: Confidence | None = None
    remove_confidence: Confidence | None = None
    max_type_drop: Fraction | None = None


class Thresholds(Struct, forbid_unknown_fields=True):
    """The `[thresholds]` table: the evidence that each kind of change requires."""

    min_runs: PositiveInt = 10  # labeled runs required to estimate a skill's effect
    confidence: Confidence = 0.65  # probability that a skill is worse than its replacement
    remove_confidence: Confidence = 0.95  # the same probability, for a removal
    max_type_drop: Fraction = 0.02  # largest probable success rate loss in any task type
    min_similarity: Fraction = 0.0  # for a merge, in addition to the duplicate tests
    remove: bool = True  # false turns every removal into a down-weight
    idle_days: PositiveInt = 30
    idle_runs: PositiveInt = 200
    listing_idle_days: PositiveInt = 3  # the same, in a host whose listing is over its budget
    listing_idle_runs: PositiveInt = 50
    remove_idle_days: PositiveInt = 120
    remove_idle_runs: PositiveInt = 1000
    recent_days: PositiveInt = 30  # an older version called this recently is not archived
    by_type: dict[str, TypeThresholds] = {}

    def of(self, task_type: str, name: str) -> Any:
        """Return the threshold `name`, with the override for `task_type` if there is one."""
        override = getattr(self.by_type.get(task_type), name, None)
        return getattr(self, name) if override is None else override


PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "high-stakes": {
        "min_runs": 50,
        "confidence": 0.9,
        "remove_confidence": 0.99,
        "max_type_drop": 0.005,
        "idle_days": 90,
        "idle_runs": 1000,
        "listing_idle_days": 14,
        "listing_idle_runs": 200,
        "remove_idle_days": 365,
        "remove_idle_runs": 5000,
        "recent_days": 90,
    },
    "exploratory": {"min_runs": 5, "confidence": 0.5, "max_type_drop": 0.05, "remove": False},
}


class VerificationLimits(Struct, forbid_unknown_fields=True):
    """The `[verify]` table. Drops are in the success rate, so 0.02 is 2 points."""

    max_drop: Margin = 0.02
    max_type_drop: Margin = 0.10
    max_extra_steps: PositiveFloat = 0.10
    max_untested_traffic: Fraction = 0.02
    step_cap: PositiveInt | None = None
    check_weights: bool = True
    trust_steps: bool = False  # Has no effect; configuration files of release 0.1.0 contain it.


class TrialSettings(Struct, forbid_unknown_fields=True):
    """The `[trial]` table."""

    workers: Annotated[int, Meta(ge=1, le=1024)] | None = None
    timeout: Annotated[float, Meta(gt=0, le=1e6)] = 600


class WatchSettings(Struct, frozen=True):
    """The `[watch]` table."""

    max_skills: PositiveInt = 150
    max_drop: Fraction = 0.03
    max_type_drop: Fraction = 0.1  # after an apply
    max_age_days: PositiveFloat = 30
    max_mix_shift: Fraction = 0.2
    max_growth: PositiveFloat = 0.25
    restore_requests: PositiveInt = 3
    false_alarms: Annotated[float, Meta(gt=0, le=0.5)] = 0.05  # probability per month
    lookback_days: PositiveFloat = 180
    ignore: tuple[TriggerKind, ...] = ()


class AdmitSettings(Struct, frozen=True):
    """The `[admit]` table."""

    probation_offers: PositiveInt = 200
    probation_days: PositiveFloat = 14
    max_taken: Fraction = 0.3  # of a successful skill's requests, rerouted to the candidate


class HealthSettings(Struct, frozen=True):
    """The `[health]` table."""

    max_failure_rate: Fraction = 0.05
    min_cases: PositiveInt = 3
    recent_days: PositiveFloat = 14


class RuntimeSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The `[runtime]` table."""

    timeout_seconds: PositiveFloat = 30.0  # for a manifest that sets none
    retries: Annotated[int, Meta(ge=0)] = 1
    chain_workers: PositiveInt = 8
    page_chars: Annotated[int, Meta(ge=100)] = 4000  # also the longest output shown inline
    cache_megabytes: PositiveFloat = 256.0
    withhold_share: Fraction = 0.0  # of runs, in which skills are withheld at random
    withhold_chance: Fraction = 0.25  # probability for each eligible skill in such a run
    withhold_only: tuple[str, ...] = ()  # restricts the eligible skills


class LogOptions(Struct, frozen=True, omit_defaults=True):
    """The `[logs]` table."""

    score: str | None = None  # the name of the score that is the outcome
    threshold: float | None = None  # the lowest score of a successful run
    lower_is_better: bool = False
    outcomes: str | None = None  # a file of outcomes to join
    columns: dict[str, str] = {}  # maps a run field to the column or key that holds it
    loaders: dict[str, str] = {}  # maps a tool that loads skills to its name argument, or to ""


class RoutingSettings(Struct, frozen=True):
    """The `[routing]` table."""

    embeddings: str | None = None  # equivalent to the top-level key


class DescriptionEdit(Struct, frozen=True, forbid_unknown_fields=True):
    """A `[descriptions.NAME]` table: the text to use while a tool is exported with `original`."""

    original: str
    edited: str


class Config(Struct, frozen=True, kw_only=True):
    """The validated content of skillwinnow.toml."""

    preset: str | None = None
    pins: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()  # excluded from the library; their files remain
    embeddings: str | None = None
    model: str | None = None
    aliases: dict[str, str] = {}  # maps a former name to a current skill
    weights: dict[str, float] = {}
    descriptions: dict[str, DescriptionEdit] = {}
    thresholds: dict[str, Any] = {}  # only the keys that are set; see `get_thresholds`
    verify: VerificationLimits = msgspec.field(default_factory=VerificationLimits)
    trial: TrialSettings = msgspec.field(default_factory=TrialSettings)
    watch: WatchSettings = WatchSettings()
    admit: AdmitSettings = AdmitSettings()
    health: HealthSettings = HealthSettings()
    runtime: RuntimeSettings = RuntimeSettings()
    logs: LogOptions = LogOptions()
    routing: RoutingSettings = RoutingSettings()
    path: Path | None = None  # the location of the file, which need not exist

    def get_tool_description(self, name: str, exported: str) -> str:
        """Return the edited description of the tool `name`, or else its `exported` one."""
        edit = self.descriptions.get(name)
        return edit.edited if edit and edit.original == exported.strip() else exported

    def get_thresholds(self, preset: str | None = None) -> Thresholds:
        """Return a preset's thresholds, overridden by the `[thresholds]` table.

        Args:
            preset: The name of a preset; by default, the configured one.

        Raises:
            InputError: The preset is unknown.
        """
        preset = (preset or self.preset or "default").casefold().replace("_", "-")
        if preset not in PRESETS:
            raise InputError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
        return Thresholds(**PRESETS[preset] | self.thresholds)


TABLE_SCHEMAS: dict[str, type[Struct]] = {
    "thresholds": Thresholds,
    "verify": VerificationLimits,
    "trial": TrialSettings,
    "watch": WatchSettings,
    "admit": AdmitSettings,
    "health": HealthSettings,
    "runtime": RuntimeSettings,
    "logs": LogOptions,
    "routing": RoutingSettings,
}
