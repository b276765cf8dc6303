"""Harbor trials and other ATIF trajectories. A run is a trajectory, with those it refers to."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Any

from skillwinnow.runs.episodes.episode import Episode, ModelUsage
from skillwinnow.runs.keys import compute_digest
from skillwinnow.runs.parsing import values
from skillwinnow.runs.parsing.json_values import decode_json, extract_text, filter_dicts, get_nested
from skillwinnow.runs.parsing.timestamps import try_parse_epoch_seconds
from skillwinnow.runs.readers.calls.messages import parse_tool_definitions
from skillwinnow.runs.readers.calls.parsing import parse_tool_call
from skillwinnow.runs.readers.calls.results import record_call_result, unwrap_result
from skillwinnow.runs.readers.context import (
    ReadContext,
    find_value,
    parse_optional_text,
    parse_token_count,
)
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.sources.source import LogSource

_MAX_REFERENCED_FILES = 1000
_ERROR_FLAGS = ("is_error", "tool_result_is_error")  # in a result's `extra`


def matches_record(record: dict[str, Any], settings: LogSettings) -> bool:
    return str(record.get("schema_version")).startswith("ATIF-v1")


def read_episodes(source: LogSource, context: ReadContext) -> list[Episode]:
    episodes = []
    for _, trajectory in source.iterate_records():
        episode = Episode(
            compute_digest(trajectory),
            aliases=[str(session_id)] if (session_id := trajectory.get("session_id")) else [],
            model=values.parse_text(get_nested(trajectory, "agent", "model_name"), "model_name"),
        )
        _add_trajectory(episode, trajectory, source.path, {source.path}, context)
        tools = get_nested(trajectory, "agent", "tool_definitions")
        context.record_offer(episode, parse_tool_definitions(tools))
        result = _add_trial(episode, trajectory, source) if get_trial_files(source.path) else None
        for fields in (result, trajectory.get("extra"), trajectory):
            context.apply_mappings(episode, partial(find_value, fields))
        episodes.append(episode)
    return episodes


def get_trial_files(path: Path) -> list[Path]:
    """Return the result, lock and reward files of the Harbor trial with this trajectory."""
    if not path.name.startswith("trajectory.json") or path.parent.name != "agent":
        return []
    step_directory = path.parent.parent
    is_multi_step = step_directory.parent.name == "steps"
    trial_directory = step_directory.parent.parent if is_multi_step else step_directory
    return [
        trial_directory / "result.json",
        trial_directory / "lock.json",
        step_directory / "verifier" / "reward.json",
        step_directory / "verifier" / "reward.txt",
    ]


def _add_trajectory(
    episode: Episode,
    trajectory: dict[str, Any],
    path: Path,
    visited_paths: set[Path],
    context: ReadContext,
) -> None:
    references = []
    for step in filter_dicts(trajectory.get("steps")):
        if not step.get("is_copied_context"):
            results = filter_dicts(get_nested(step, "observation", "results"))
            _add_step(episode, step, results, context)
            for result in results:
                subagents = filter_dicts(result.get("subagent_trajectory_ref"))
                references += [subagent.get("trajectory_path") for subagent in subagents]
    for subagent in filter_dicts(trajectory.get("subagent_trajectories")):
        _add_trajectory(episode, subagent, path, visited_paths, context)
    for reference in filter(None, [*references, trajectory.get("continued_trajectory_ref")]):
        referenced_path = Path(os.path.normpath(path.parent / str(reference)))
        if not referenced_path.is_relative_to(path.parent):  # a path in the trial's container
            referenced_path = path.parent / referenced_path.name
        if referenced_path in visited_paths or len(visited_paths) > _MAX_REFERENCED_FILES:
            continue
        visited_paths.add(referenced_path)
        if not os.path.isfile(referenced_path):  # noqa: PTH113 (accepts a malformed path)
            logging.getLogger(__name__).warning(
                "%s refers to %s, which does not exist", path, referenced_path.name
            )
            continue
        for _, referenced in LogSource(referenced_path).iterate_records():
            episode.includes.append(compute_digest(referenced))
            _add_trajectory(episode, referenced, referenced_path, visited_paths, context)


def _add_step(
    episode: Episode, step: dict[str, Any], results: list[dict[str, Any]], context: ReadContext
) -> None:
    if time := try_parse_epoch_seconds(step.get("timestamp")):
        episode.time = episode.time or time
        episode.end_time = max(time, episode.end_time or 0) if time > episode.time else None
    if step.get("source") == "user" and not episode.query:
        episode.query = extract_text(step.get("message")).strip() or None
    results_by_id = {str(result.get("source_call_id")): result for result in results}
    for request in filter_dicts(step.get("tool_calls")):
        tool, arguments = str(request.get("function_name")), request.get("arguments")
        calls = parse_tool_call(str(len(episode.calls)), tool, arguments, "", context.loaders)
        result = results_by_id.get(str(request.get("tool_call_id")), {})
        is_error, text = unwrap_result(result.get("content"))
        is_flagged = any(get_nested(result, "extra", flag) for flag in _ERROR_FLAGS)
        record_call_result(calls, is_error or is_flagged, text)
        episode.calls += calls
    for metrics in filter_dicts(step.get("metrics")):
        counts = [parse_token_count(metrics.get(f"{k}_tokens")) for k in ("prompt", "completion")]
        cost = values.try_parse_amount(metrics.get("cost_usd"), "cost_usd")
        episode.usage[str(len(episode.usage))] = ModelUsage(sum(filter(None, counts)) or None, cost)


def _add_trial(episode: Episode, trajectory: dict[str, Any], source: LogSource) -> Any:
    """Add the task, rewards and skills of a Harbor trial. Return its `result.json`."""
    paths = get_trial_files(source.path)
    result, lock, rewards, single_reward = (_read_trial_file(path, source) for path in paths)
    trial_name, step_name = paths[0].parent.name, source.path.parent.parent.name
    # The id must not change when the trajectory grows or the result is written.
    first_steps = filter_dicts(trajectory.get("steps"))[:1]
    episode.id = compute_digest(trial_name, step_name, trajectory.get("session_id"), first_steps)
    episode.aliases.append(trial_name)
    episode.task_id = values.parse_text(get_nested(result, "task_name"), "task_name")
    episode.time = episode.time or try_parse_epoch_seconds(get_nested(result, "started_at"))
    model = get_nested(result, "agent_info", "model_info", "name")
    episode.model = episode.model or parse_optional_text(model, "model")
    step_result = result
    if source.path.parent.parent != paths[0].parent:
        episode.task_id = episode.task_id and f"{episode.task_id}/{step_name}"
        entries = filter_dicts(get_nested(result, "step_results"))
        step_result = next(
            (entry for entry in entries if entry.get("step_name") == step_name), None
        )
    if isinstance(step_result, dict) and "verifier_result" in step_result:
        rewards = get_nested(step_result, "verifier_result", "rewards")  # None if unscored
    elif not isinstance(rewards, dict):
        rewards = {"reward": single_reward}
    for name, value in rewards.items() if isinstance(rewards, dict) else ():
        episode.add_score(name, value)
    if isinstance(skills := get_nested(lock, "skills"), list):
        names = [str(skill["name"]) for skill in filter_dicts(skills) if "name" in skill]
        episode.add_available(names)
    return result


def _read_trial_file(path: Path, source: LogSource) -> Any:
    try:
        return decode_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        source.skipped.append(f"{path}: {error}")
        return None


FORMAT = LogFormat("atif", read_episodes, matches_record, find_companion_files=get_trial_files)
