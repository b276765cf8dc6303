"""Find the requests that the router would send to another skill after a plan is applied."""

from collections import defaultdict
from collections.abc import Iterable
from tempfile import TemporaryDirectory

import numpy as np
from msgspec import Struct

from skillwinnow.changes import open_plan, stage
from skillwinnow.core.progress import show_progress
from skillwinnow.curation import Plan
from skillwinnow.library import Library
from skillwinnow.report.plan_summary import format_headline
from skillwinnow.report.samples import RunSample, build_run_sample
from skillwinnow.routing import Router
from skillwinnow.runs import Run, Runs

MAX_REQUESTS = 2000  # the newest requests are routed


class RouteChange(Struct):
    """The requests that move from one skill to another; None means that no skill matches."""

    before: str | None
    after: str | None
    merged: bool  # the plan merges `before` into `after`
    requests: list[RunSample]


class Rerouting(Struct):
    """The effect of a plan on routing.

    Attributes:
        summary: The plan's headline.
        logged: False if the logs contain no request, so that skill descriptions were routed.
        requests: The number of requests that were routed.
        rerouted: The number of requests whose top skill changes.
        moves: The router's top skill before the plan, against its top skill afterwards.
        displaced: A called skill that the plan removes, merges or down-weights, against the
            router's top skill afterwards.
    """

    summary: str
    logged: bool
    requests: int
    rerouted: int
    moves: list[RouteChange]
    displaced: list[RouteChange]


def compute_rerouting(plan: Plan, runs: Runs, quote: bool) -> Rerouting:
    """Route by text and weights only, since a router trained on `runs` would reproduce them."""
    library = open_plan(plan)
    logged_runs = _select_newest_requests(runs)
    routed_runs = logged_runs or [
        Run([], run_id=skill.name, query=skill.description) for skill in library
    ]
    queries = [run.query or "" for run in routed_runs]
    with show_progress("Routing requests"), TemporaryDirectory() as directory:
        skills_before = _route_queries(library, queries)
        skills_after = _route_queries(stage(library, plan.decisions, directory).library, queries)
    demoted = {d.skill for d in plan.decisions if d.action in ("remove", "merge", "downweight")}
    merges = {(d.skill, d.into) for d in plan.decisions if d.into}

    def group_changes(sources_by_run: Iterable[Iterable[str | None]]) -> list[RouteChange]:
        samples = defaultdict(list)
        for run, sources, after in zip(routed_runs, sources_by_run, skills_after, strict=True):
            for before in sources:
                if before != after:
                    samples[before, after].append(build_run_sample(run, quote))
        changes = [
            RouteChange(*pair, pair in merges, requests) for pair, requests in samples.items()
        ]
        return sorted(changes, key=lambda c: (c.merged, -len(c.requests), c.before or ""))

    route_changes = group_changes([name] for name in skills_before)
    return Rerouting(
        summary=format_headline(plan),
        logged=bool(logged_runs),
        requests=len(routed_runs),
        rerouted=sum(len(change.requests) for change in route_changes),
        moves=route_changes,
        displaced=group_changes(_get_called_skills(library, run) & demoted for run in routed_runs),
    )


def _select_newest_requests(runs: Runs) -> list[Run]:
    rows = np.flatnonzero(runs.has_query)
    oldest_first = rows[np.argsort(np.nan_to_num(runs.time[rows]), kind="stable")]
    return list(runs.records(oldest_first[::-1][:MAX_REQUESTS]))


def _get_called_skills(library: Library, run: Run) -> set[str]:
    """Return the skills that the run's steps name unambiguously."""
    matches_by_step = (library.resolve(step.skill) for step in run.steps)
    return {matches[0].name for matches in matches_by_step if len(matches) == 1}


def _route_queries(library: Library, queries: list[str]) -> list[str | None]:
    routes = Router(library).route_many(queries, top=1)
    return [route.skills[0].name if route.skills else None for route in routes]
