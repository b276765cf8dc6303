"""Choose the inferred contexts that a verification tests separately, as it tests task types."""

from dataclasses import replace

from skillwinnow.curation import Plan
from skillwinnow.trials.tasks import Task, group_by_context
from skillwinnow.trials.usage import LoggedUsage

MAX_TESTED_CONTEXTS = 3  # each needs rollouts of its own; the others share one test
MIN_CONTEXT_TASKS = 5


def assign_inferred_contexts(
    plan: Plan, tasks: list[Task], usage: LoggedUsage
) -> tuple[list[Task], LoggedUsage]:
    """Give untyped tasks the labels of the inferred contexts in which the plan changes most calls.

    Args:
        plan: Supplies the contexts and the changed skills.
        tasks: The tasks to verify on.
        usage: The logged call rates.

    Returns:
        The tasks and the usage, with every other inferred context counted as untyped.
    """
    inferred = plan.contexts.keys() & usage.run_counts.keys()
    groups = group_by_context(tasks, plan.contexts)
    changed_rates = [
        usage.call_rates.get(decision.skill, {}) for decision in plan.decisions if decision.changes
    ]
    exposure = {
        label: sum(rates.get(label, 0) for rates in changed_rates)
        for label, group in groups.items()
        if label in inferred and len(group) >= MIN_CONTEXT_TASKS
    }
    ranked = sorted(filter(exposure.get, exposure), key=lambda label: -exposure[label])
    tested = ranked[:MAX_TESTED_CONTEXTS]
    labels = {task.id: label for label in tested for task in groups[label]}
    labeled_tasks = [replace(task, type=labels.get(task.id, task.type)) for task in tasks]
    return labeled_tasks, usage.merge_into_untyped(inferred.difference(tested))
