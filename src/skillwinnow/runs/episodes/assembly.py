"""Convert episodes to run records, for a library and a score."""

import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from skillwinnow.core.errors import InputError
from skillwinnow.library.hosts import CLAUDE, CODEX
from skillwinnow.runs.episodes.attribution import SkillAttributor
from skillwinnow.runs.episodes.calls import select_calls
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.episodes.merging import merge_episodes
from skillwinnow.runs.episodes.sessions import (
    apply_verdicts,
    build_amendment,
    collect_runs,
    get_start_time,
)
from skillwinnow.runs.episodes.steps import StepExtractor
from skillwinnow.runs.episodes.usage import sum_usage
from skillwinnow.runs.parsing.timestamps import format_timestamp
from skillwinnow.runs.record import Run, Step
from skillwinnow.runs.settings import LogSettings
from skillwinnow.runs.table import Provenance

if TYPE_CHECKING:
    from skillwinnow.library import Library

# A shorter request, such as "yes" or "go on", does not identify a task.
_MIN_TASK_QUERY_LENGTH = 20
_MAX_LISTED_SCORES = 20


def assemble_runs(
    episodes: Iterable[Episode], library: Library | None, settings: LogSettings
) -> tuple[list[Run], list[Provenance], list[Episode]]:
    """Return the runs, the provenance of each, and the verdicts for other runs and for tasks."""
    episodes = merge_episodes(episodes)
    for episode in episodes:
        episode.host = episode.host or _infer_stored_host(episode)
    if library is not None:
        SkillAttributor(library).attribute_episodes(episodes)
    verdicts = [episode for episode in episodes if episode.role == "verdict"]
    runs, unmatched_verdicts = apply_verdicts(collect_runs(episodes), verdicts, settings)
    extractor = StepExtractor(library)
    records, provenances = [], []
    for episode in sorted(runs, key=lambda episode: (get_start_time(episode), episode.id)):
        executed_calls, unexecuted_calls = select_calls(episode)
        steps = extractor.extract_steps(episode, executed_calls)
        offer = extractor.get_offer(episode.available, episode.offered_tools)
        records.append(_build_run(episode, steps, offer, settings))
        provenances.append(extractor.build_provenance(episode, unexecuted_calls))
    if all(run.outcome is None for run in records):
        _report_unselected_scores(runs, settings)
    task_verdicts = [episode for episode in episodes if episode.role == "task"]
    return records, provenances, unmatched_verdicts + task_verdicts


def _build_run(
    episode: Episode, steps: list[Step], offer: list[str] | None, settings: LogSettings
) -> Run:
    outcome = build_amendment(episode, settings)
    is_short_reply = episode.is_hosted and len(episode.query or "") < _MIN_TASK_QUERY_LENGTH
    usage = sum_usage(episode.usage)
    duration_ms = None
    if episode.time and episode.end_time and episode.end_time >= episode.time:
        duration_ms = round((episode.end_time - episode.time) * 1000, 3)
    return Run(
        steps,
        run_id=episode.id,
        task_id=episode.task_id or (episode.id if is_short_reply else None),
        task_type=episode.task_type,
        timestamp=format_timestamp(episode.time),
        task_success=outcome.task_success,
        score=outcome.score,
        query=episode.query,
        model=episode.model,
        available=offer,
        tokens=usage.tokens,
        cost=usage.cost,
        duration_ms=duration_ms,
    )


def _infer_stored_host(episode: Episode) -> str:
    """Return the host of an episode stored without one: the Codex reader's ids are digests."""
    if not episode.is_hosted:
        return ""
    return CODEX if re.fullmatch("[0-9a-f]{16}", episode.id) else CLAUDE


def _report_unselected_scores(runs: list[Episode], settings: LogSettings) -> None:
    names = sorted({name or "score" for run in runs for name in run.scores})
    listed_names = ", ".join(names[:_MAX_LISTED_SCORES])
    if names and settings.score and settings.find_score_key(names) is None:
        raise InputError(f"unknown score {settings.score!r}; the logs have {listed_names}")
    if names and not settings.score:
        logging.getLogger(__name__).warning(
            "outcomes are unknown until a score is chosen with --score: %s", listed_names
        )
