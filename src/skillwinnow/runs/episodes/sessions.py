"""Combine episodes of different ids or roles into runs: subagents, metadata and verdicts."""

import math
from bisect import bisect_right
from collections import defaultdict

from skillwinnow.core.errors import InputError
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.episodes.merging import merge_into
from skillwinnow.runs.episodes.usage import sum_usage
from skillwinnow.runs.record import Amendment, get_outcome
from skillwinnow.runs.settings import LogSettings


def get_start_time(episode: Episode) -> float:
    return episode.time or 0


def collect_runs(episodes: list[Episode]) -> list[Episode]:
    """Return the runs among merged `episodes`, with their metadata and their subagents' calls."""
    included_ids = {id for episode in episodes for id in episode.includes if id != episode.id}
    runs_by_id = {episode.id: episode for episode in episodes if episode.role == "run"}
    asides = []
    for episode in episodes:
        run = runs_by_id.get(episode.id)
        if episode.role == "metadata" and run:
            merge_into(run, [episode])
        elif episode.role == "aside" and not run:  # a forked subagent replays its parent's turns
            asides.append(episode)
        elif episode.predecessor and (predecessor := runs_by_id.get(episode.predecessor)):
            if predecessor.query == episode.query and not episode.is_hosted:
                included_ids.add(predecessor.id)
            elif episode.is_hosted:
                moved_ids = {call.id for call in episode.calls}
                predecessor.calls = [call for call in predecessor.calls if call.id not in moved_ids]
    runs = [run for run in runs_by_id.values() if run.id not in included_ids]
    return runs + _attach_asides(asides, runs)


def apply_verdicts(
    runs: list[Episode], verdicts: list[Episode], settings: LogSettings
) -> tuple[list[Episode], list[Episode]]:
    """Merge `verdicts` into `runs`. Return the resulting runs and the unmatched verdicts."""
    runs_by_alias = _index_by_alias(runs) if verdicts else {}
    absorbed_ids: set[int] = set()
    unmatched_verdicts = []
    for verdict in sorted(verdicts, key=lambda verdict: verdict.is_joined):
        has_outcome = get_outcome(build_amendment(verdict, settings)) is not None
        if verdict.id not in runs_by_alias:
            unmatched_verdicts.append(verdict)
        turns = [run for run in runs_by_alias.get(verdict.id, ()) if id(run) not in absorbed_ids]
        if not turns:
            continue
        if verdict.is_joined and verdict.task_type:
            for turn in turns:
                turn.task_type = verdict.task_type
        if has_outcome:
            # A session with one outcome is one observation, whatever its number of turns.
            _concatenate_turns(turns)
            absorbed_ids.update(map(id, turns[1:]))
            if verdict.is_joined:
                turns[0].scores = {}
        if has_outcome or not verdict.is_joined:
            merge_into(turns[0], [verdict])
    return [run for run in runs if id(run) not in absorbed_ids], unmatched_verdicts


def build_amendment(episode: Episode, settings: LogSettings) -> Amendment:
    """Return the outcome of `episode` under `settings`, and the task type of an outcomes row."""
    if episode.is_joined and settings.score and settings.find_score_key(episode.scores) is None:
        settings = LogSettings()
    try:
        task_success, score = settings.compute_outcome(episode.scores)
    except ValueError as error:
        raise InputError(f"run {episode.id}: {error}") from None
    task_type = episode.task_type if episode.is_joined else None
    return Amendment(episode.id, task_success, score, task_type=task_type)


def _concatenate_turns(turns: list[Episode]) -> None:
    """Merge later turns into the first. The duration excludes the time between turns."""
    first, *later_turns = turns
    if not later_turns:
        return
    duration = sum(turn.end_time - turn.time for turn in turns if turn.end_time and turn.time)
    for turn in turns:
        turn.usage = {turn.id: sum_usage(turn.usage)}
    for turn in later_turns:
        for call in turn.calls:
            call.id = f"{turn.id}/{call.id}"
        turn.results = {f"{turn.id}/{id}": result for id, result in turn.results.items()}
    merge_into(first, later_turns)
    first.end_time = first.time + duration if first.time and duration else None


def _attach_asides(asides: list[Episode], runs: list[Episode]) -> list[Episode]:
    """Add each aside to the run in progress in its session. Return the asides without one."""
    if not asides:
        return []
    seen_call_ids = {call.id for run in runs for call in run.calls}
    runs_by_alias = _index_by_alias(runs)
    orphans = []
    for aside in sorted(asides, key=get_start_time):
        if aside.calls and all(call.id in seen_call_ids for call in aside.calls):
            continue
        # A forked subagent starts with a copy of its parent's calls.
        aside.calls = [call for call in aside.calls if call.id not in seen_call_ids]
        seen_call_ids.update(call.id for call in aside.calls)
        session_id = next((alias for alias in aside.aliases if alias in runs_by_alias), None)
        if session_id is None:
            orphans += [aside] if aside.calls else []
            continue
        turns = runs_by_alias[session_id]
        start_time = next((call.order for call in aside.calls if call.order), aside.time)
        index = bisect_right(turns, start_time or math.inf, key=get_start_time)
        parent = turns[max(index - 1, 0)]
        parent.calls += aside.calls
        parent.usage[aside.id] = sum_usage(aside.usage)
        for alias in aside.aliases:  # so that its own subagents find the run
            runs_by_alias.setdefault(alias, [parent])
    return orphans


def _index_by_alias(runs: list[Episode]) -> dict[str, list[Episode]]:
    runs_by_alias = defaultdict(list)
    for run in sorted(runs, key=get_start_time):
        for alias in {run.id, *run.aliases}:
            runs_by_alias[alias].append(run)
    return runs_by_alias
