"""Reasons not to remove a skill, as data. `curate` and `watch` share them, and plans store them."""

from enum import StrEnum, auto

from msgspec import Struct

from skillwinnow.estimation.results import format_task_type_clause

MIN_WEIGHT = 0.1  # the lowest weight of a skill that stays in the library
MILD_WEIGHT = 0.5


class BlockerCode(StrEnum):
    # These block any reduction.
    PINNED = auto()
    NO_EVIDENCE = auto()
    NOT_SIGNIFICANT = auto()
    HELPS = auto()
    MISUSED = auto()
    NEEDED = auto()
    POSSIBLE_NEED = auto()
    NO_CONTROLS = auto()
    BEST_ALTERNATIVE = auto()
    STRONGER_IN_CONFLICT = auto()
    WORSE_DUPLICATE = auto()
    # These limit a down-weight.
    UNVERIFIED_SUBSTITUTE = auto()
    INFERRED_CONTEXT = auto()
    CONTEXT_AT_RISK = auto()
    # These block only a removal: for lack of evidence ...
    ASSOCIATION_ONLY = auto()
    FEW_TASKS = auto()
    UNMATCHED_CONTEXT = auto()
    MAY_HELP = auto()
    POSSIBLE_CONFLICT = auto()
    BETTER_VERSION = auto()
    UNMEASURED_VERSION = auto()
    LOW_CONFIDENCE = auto()
    # ... or whatever the skill's effect is.
    REMOVALS_DISABLED = auto()
    DEPENDENCY = auto()
    REFERENCED = auto()
    AMBIGUOUS_CALLS = auto()
    INCOMPLETE_COVERAGE = auto()
    LISTED_BY_PLUGIN = auto()


_DESCRIPTIONS = {
    BlockerCode.PINNED: "it is pinned",
    BlockerCode.NO_EVIDENCE: "no run shows its effect",
    BlockerCode.NOT_SIGNIFICANT: "chance may explain its effect",
    BlockerCode.HELPS: "it helps {context}",
    BlockerCode.MISUSED: "it fails mostly on tasks that do not need it",
    BlockerCode.NEEDED: "some tasks {context} have never succeeded without it",
    BlockerCode.POSSIBLE_NEED: (
        "some tasks may need it: {statistic:.0%} of its successes {context} are on tasks that "
        "have never succeeded without it"
    ),
    BlockerCode.NO_CONTROLS: "only {statistic:.0f} runs {context} show the outcome without it",
    BlockerCode.BEST_ALTERNATIVE: "it is the best of its alternatives {context}",
    BlockerCode.STRONGER_IN_CONFLICT: "a conflict with {detail} understates its effect",
    BlockerCode.WORSE_DUPLICATE: "its runs are pooled with those of the worse duplicate {detail}",
    BlockerCode.UNVERIFIED_SUBSTITUTE: "no run shows that other skills serve its tasks {context}",
    BlockerCode.INFERRED_CONTEXT: "its runs are compared within inferred contexts",
    BlockerCode.CONTEXT_AT_RISK: "success could fall by more than {threshold:.1%} {context}",
    BlockerCode.ASSOCIATION_ONLY: "too few of its tasks also ran without it",
    BlockerCode.FEW_TASKS: "the comparison covers only {statistic:.0f} task(s)",
    BlockerCode.UNMATCHED_CONTEXT: "its runs {context} have too few to compare with",
    BlockerCode.MAY_HELP: "it may help {context}",
    BlockerCode.POSSIBLE_CONFLICT: "a conflict with {detail} may understate its effect",
    BlockerCode.BETTER_VERSION: "version {detail} does better",
    BlockerCode.UNMEASURED_VERSION: "version {detail} has too few logged calls",
    BlockerCode.LOW_CONFIDENCE: "that needs a probability of {threshold:.0%}",
    BlockerCode.REMOVALS_DISABLED: "removals are switched off",
    BlockerCode.DEPENDENCY: "{detail} needs it",
    BlockerCode.REFERENCED: "{detail} refers to it",
    BlockerCode.AMBIGUOUS_CALLS: "calls of '{detail}' may be its own",
    BlockerCode.INCOMPLETE_COVERAGE: "{detail}",
    BlockerCode.LISTED_BY_PLUGIN: (
        "{detail} keeps listing a plugin's blocked skill; disable the plugin instead"
    ),
}


class RemovalBlocker(Struct, frozen=True, omit_defaults=True):
    """One reason why a skill's weight may not fall below `min_weight`.

    Attributes:
        code: The rule.
        detail: The skill, file, version or host that the rule names.
        context: The task context in which the rule holds; None if it holds for the whole skill.
        statistic: The measured value, which docs/method.md defines for each rule.
        threshold: The value that `statistic` is compared with.
        min_weight: The lowest weight that the rule allows. At 1 it allows no reduction.
    """

    code: BlockerCode
    detail: str = ""
    context: str | None = None
    statistic: float | None = None
    threshold: float | None = None
    min_weight: float = MIN_WEIGHT

    def describe(self) -> str:
        """Return the reason as a clause."""
        return _DESCRIPTIONS[self.code].format(
            detail=self.detail,
            context=format_task_type_clause(self.context or ""),
            statistic=self.statistic,
            threshold=self.threshold,
        )
