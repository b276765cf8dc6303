"""Find by ablation the parts of a skill's instructions that do not affect outcomes."""

import logging
import re
from collections.abc import Sequence

import numpy as np

from skillwinnow.curation import Decision, Edit
from skillwinnow.library import SkillSpec
from skillwinnow.models.text import count_tokens
from skillwinnow.trials.confidence_sequence import is_mean_above
from skillwinnow.trials.rollouts import Rollout, RolloutExecutor, get_outcome
from skillwinnow.trials.tasks import Task, cycle_shuffled_tasks

log = logging.getLogger(__name__)

MAX_PARTS = 10  # the longest ones are tried
BATCH_SIZE = 8  # tasks between interim analyses
PILOT_BUDGET_DIVISOR = 5
_FENCED_CODE = re.compile(r"^ {0,3}(```+|~~~+).*?(^ {0,3}\1|\Z)", re.MULTILINE | re.DOTALL)
_PART_PATTERNS = [
    re.compile(r"^#{2,6} ", re.MULTILINE),
    re.compile(r"^(\d+[.)、]|[-*] )", re.MULTILINE),
]
# Prohibitions, preconditions and warnings guard against cases that a task set seldom contains.
_SAFEGUARD = re.compile(
    r"\b(never|always|must|do not|don['\u2019]t|should ?n[o'\u2019]t|cannot|avoid|refuse|unless"
    r"|only (if|when|after|with)|before|confirm\w*|approv\w+|permissions?|consent|forbid\w*"
    r"|prohibit\w*|warn\w*|caution|danger\w*|(un)?safe\w*|secur\w+|secrets?|credentials?"
    r"|privacy|irreversibl\w+|destructive|back ?ups?|roll ?back|dry.run)\b"
    r"|禁止|严禁|不要|不得|不能|不可|切勿|请勿|必须|务必|避免|确认|批准|授权|警告|注意|危险|安全|密钥|隐私|备份|回滚",
    re.IGNORECASE,
)


def split_body(body: str) -> list[str]:
    """Split `body` into its sections or, if it has fewer than two, its list items."""
    outside_code = _FENCED_CODE.sub(lambda block: " " * len(block[0]), body)
    for pattern in _PART_PATTERNS:
        starts = [match.start() for match in pattern.finditer(outside_code)]
        if len(starts) > 1:
            candidates = [
                body[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)
            ]
            # An edit must match exactly once.
            return [part for part in candidates if body.count(part) == 1]
    return []


def prune_skill(
    executor: RolloutExecutor, skill: SkillSpec, tasks: Sequence[Task], budget: int
) -> Decision | None:
    """Ablate each part of `skill` in paired rollouts, with a sequential non-inferiority test.

    Args:
        executor: Runs the rollouts.
        skill: The skill to prune.
        tasks: Candidate tasks; only those that call the skill are used.
        budget: The maximum number of rollouts.

    Returns:
        A decision that deletes each part whose loss is significantly below `max_type_drop` and
            whose mean loss is at most `max_drop`, or None.
    """
    limits = executor.library.config.verify
    request_limit = executor.requested_count + budget
    longest = sorted(split_body(skill.body), key=len, reverse=True)[:MAX_PARTS]
    edits = {part: Edit(skill.file.name, part, "") for part in longest}
    baseline = executor.get_variant()
    if not (
        calling_tasks := _find_calling_tasks(executor, skill, tasks, budget // PILOT_BUDGET_DIVISOR)
    ):
        log.warning("%s was not pruned: no task called it", skill.name)
        return None
    undecided = {
        part: executor.get_variant([Decision(skill=skill.name, action="keep", edits=[edit])])
        for part, edit in edits.items()
    }
    differences: dict[str, list[float]] = {part: [] for part in undecided}
    task_stream = cycle_shuffled_tasks(
        calling_tasks, executor.seed, "prune", executor.requested_count
    )
    redundant = []
    while undecided and (
        count := min(BATCH_SIZE, (request_limit - executor.requested_count) // (len(undecided) + 1))
    ):
        variants = [baseline, *undecided.values()]
        draws = [next(task_stream) for _ in range(count)]
        runs = executor.run_batch(
            [Rollout(*draw, variant) for draw in draws for variant in variants]
        )
        for column, part in enumerate(list(undecided), 1):
            pairs = zip(runs[:: len(variants)], runs[column :: len(variants)], strict=True)
            differences[part] += [
                get_outcome(after) - get_outcome(before)
                for before, after in pairs
                if before and after
            ]
            sample = np.array(differences[part])
            if is_mean_above(sample, -limits.max_type_drop) and sample.mean() >= -limits.max_drop:
                redundant.append(part)
            if part in redundant or is_mean_above(-sample, 0):
                del undecided[part]
    if not redundant:
        cause = (
            "the budget could not show that a part is idle" if undecided else "every part matters"
        )
        log.warning("%s was not pruned: %s", skill.name, cause)
        return None
    if len(redundant) == len(edits):  # Nothing shows that the runner reads the skill.
        log.warning("%s was not pruned: no part matters. Does the runner read it?", skill.name)
        return None
    redundant = [part for part in redundant if not _SAFEGUARD.search(part)]
    if not redundant:
        log.warning("%s was not pruned: every idle part states a safeguard", skill.name)
        return None
    token_count = count_tokens("".join(redundant))
    pair_count = min(len(differences[part]) for part in redundant)
    reason = (
        f"{len(redundant)} of its {len(edits)} parts that were tried ({token_count} "
        f"tokens) added nothing in at least {pair_count} paired runs each."
    )
    return Decision(
        skill=skill.name,
        action="keep",
        evidence="tested",
        reason=reason,
        edits=[edits[part] for part in redundant],
        needs_verification=True,
    )


def _find_calling_tasks(
    executor: RolloutExecutor, skill: SkillSpec, tasks: Sequence[Task], available_budget: int
) -> list[Task]:
    """Return the tasks observed to call `skill`. Comparing these selected runs would be biased."""
    task_stream = cycle_shuffled_tasks(tasks, executor.seed, "callers", executor.requested_count)
    baseline = executor.get_variant()
    batch = [
        Rollout(*next(task_stream), baseline) for _ in range(min(available_budget, len(tasks)))
    ]
    return [
        rollout.task
        for rollout, run in zip(batch, executor.run_batch(batch), strict=True)
        if run and any(skill in executor.library.resolve(step.skill) for step in run.steps)
    ]
