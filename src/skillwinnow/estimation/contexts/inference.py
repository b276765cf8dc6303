"""Give each untyped run a context: from its task, its request, its project or its calls."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
from scipy import sparse

from skillwinnow.estimation.contexts.by_calls import cluster_by_calls
from skillwinnow.estimation.contexts.by_request import (
    BUCKET_COUNT,
    RequestGraph,
    build_request_graph,
    classify_texts,
    fit_centroids,
    group_nearest_requests,
    hash_requests,
)
from skillwinnow.estimation.parameters import DEFAULT_PARAMETERS, Parameters
from skillwinnow.estimation.results import ContextSource, InferredContext
from skillwinnow.estimation.statistics import (
    Array,
    binarize_matrix,
    factorize_codes,
    safe_divide,
    sum_rows,
)
from skillwinnow.estimation.usage import SkillUsage
from skillwinnow.library import Library
from skillwinnow.runs.table import ABSENT, Runs

MIN_UNTYPED_RUNS = 50  # fewer are not clustered
MAX_SAMPLE_SIZE = 6000  # requests in the nearest-neighbor graph
MIN_SINGLE_FRACTION = 0.05  # of runs; fewer unrepeated tasks do not justify reading requests
STORED_TERM_COUNT = 60  # of each centroid, in a plan
LABEL_SKILL_COUNT = 2
LABEL_PREFIX = "~"


@dataclass(frozen=True)
class TaskContexts:
    runs: Runs  # with the labels of inferred contexts among its task types
    inferred: dict[str, InferredContext]  # by label
    neighborhood: Array  # by run: runs of one task or of nearly equal requests share a code


def infer_contexts(usage: SkillUsage, parameters: Parameters = DEFAULT_PARAMETERS) -> TaskContexts:
    """Assign contexts to the runs that have no task type. Outcomes play no part in the assignment.

    Args:
        usage: The runs, matched to a library.
        parameters: The clustering parameters.

    Returns:
        The runs with their contexts. A run that no rule places keeps the empty task type.
    """
    builder = _ContextBuilder(usage, parameters)
    if builder.is_unassigned.any():
        builder.assign_before_calls()
        builder.assign_by_calls()
    inferred = dict(sorted(builder.inferred.items()))
    return TaskContexts(builder.label_runs(), inferred, builder.find_neighborhoods())


def label_runs_by_request(library: Library, runs: Runs) -> Runs:
    """Return `runs` with contexts that a change to the library cannot alter, so not from calls."""
    if all(runs.types):
        return runs
    builder = _ContextBuilder(SkillUsage(library, runs), DEFAULT_PARAMETERS)
    builder.assign_before_calls()
    return builder.label_runs()


def match_requests(requests: Sequence[str], contexts: dict[str, InferredContext]) -> list[str]:
    """Return the label of each request's nearest inferred context, or "" if it has none."""
    centroids = sparse.dok_array((len(contexts), BUCKET_COUNT))
    for row, context in enumerate(contexts.values()):
        centroids[row, list(context.terms)] = list(context.terms.values())
    labels = [*contexts, ""]
    return [labels[row] for row in classify_texts(requests, centroids.tocsr())]


def number_tasks(runs: Runs) -> Array:
    """Number each run's task from 0. A run with no task id and no request is a task of its own."""
    is_absent = runs.task == ABSENT
    return factorize_codes(np.where(is_absent, len(runs.tasks) + np.cumsum(is_absent), runs.task))[
        1
    ]


class _ContextBuilder:
    def __init__(self, usage: SkillUsage, parameters: Parameters):
        self.usage, self.runs, self.parameters = usage, usage.runs, parameters
        self.task = number_tasks(self.runs)
        self.context = self.runs.type.copy()
        self.labels = list(self.runs.types)
        self.inferred: dict[str, InferredContext] = {}
        self.label_counts = Counter(self.labels)
        self.graph: RequestGraph | None = None
        self.sample = np.zeros(0, int)  # one run for each request in `graph`

    @property
    def is_unassigned(self) -> Array:
        return np.asarray(np.array([not label for label in self.labels], bool)[self.context])

    def assign_before_calls(self) -> None:
        """Apply the rules that use only what is known before a run makes its first call."""
        self._assign_by_task()
        self._assign_by_request()
        self._assign_by_project()

    def _assign_by_task(self) -> None:
        """Copy a task's type from its typed runs, such as those of a trial."""
        is_unassigned = self.is_unassigned
        task_type = np.full(len(self.task), ABSENT, np.int32)
        np.maximum.at(task_type, self.task[~is_unassigned], self.context[~is_unassigned])
        inherits = is_unassigned & (task_type[self.task] != ABSENT)
        self.context[inherits] = task_type[self.task[inherits]]

    def _assign_by_request(self) -> None:
        mask = self.is_unassigned & self.runs.has_query
        if mask.sum() < MIN_UNTYPED_RUNS:
            return
        centroids = fit_centroids(self._build_graph(mask), self.parameters)
        rows = np.sort(self._select_one_run_per_task(mask))
        cluster = np.full(len(self.task), ABSENT)
        cluster[self.task[rows]] = classify_texts(self._read_requests(rows), centroids)
        cluster = np.where(self.is_unassigned, cluster[self.task], ABSENT)
        for index, label in self._add_contexts(cluster, "request").items():
            centroid = centroids[[index]]
            top = np.argsort(-centroid.data, kind="stable")[:STORED_TERM_COUNT]
            weights = centroid.data[top].round(3).tolist()
            self.inferred[label].terms = dict(
                zip(centroid.indices[top].tolist(), weights, strict=True)
            )

    def _assign_by_project(self) -> None:
        directories = [provenance.working_directory for provenance in self.runs.provenances]
        projects = {
            directory: index for index, directory in enumerate(sorted({*directories} - {""}))
        }
        project = np.array(
            [*(projects.get(directory, ABSENT) for directory in directories), ABSENT]
        )
        cluster = np.where(self.is_unassigned, project[self.runs.provenance], ABSENT)
        if np.sum(cluster != ABSENT) >= MIN_UNTYPED_RUNS:
            self._add_contexts(cluster, "project", [PurePath(path).name for path in projects])

    def assign_by_calls(self) -> None:
        task = np.where(self.is_unassigned, self.task, ABSENT)
        if np.sum(task != ABSENT) < MIN_UNTYPED_RUNS:
            return
        calls = sum_rows(self.usage.call_matrix, task, len(task))
        callers = np.flatnonzero(np.diff(calls.indptr))
        run_count = np.bincount(task[task != ABSENT])[callers]
        cluster = np.full(len(task) + 1, ABSENT)
        cluster[callers] = cluster_by_calls(calls[callers], run_count, self.parameters)
        if cluster.max() > 0:  # a single cluster is no evidence that its tasks are alike
            self._add_contexts(cluster[task], "calls")

    def label_runs(self) -> Runs:
        used = sorted(factorize_codes(self.context)[0].tolist(), key=self.labels.__getitem__)
        runs = self.runs
        if self.inferred or (self.context != runs.type).any():
            code = np.zeros(len(self.labels), np.int32)
            code[used] = np.arange(len(used))
            runs = replace(runs, types=[self.labels[i] for i in used], type=code[self.context])
        return runs

    def find_neighborhoods(self) -> Array:
        """Use similar requests in place of repeated tasks, for the tasks that ran only once."""
        is_single = np.bincount(self.task)[self.task] == 1
        mask = is_single & self.runs.has_query & np.isfinite(self.runs.outcome)
        if mask.sum() < MIN_UNTYPED_RUNS or mask.mean() < MIN_SINGLE_FRACTION:
            return self.task
        graph = self.graph or self._build_graph(mask)
        sampled_task = self.task[self.sample]
        neighborhood = np.arange(len(self.task))
        neighborhood[sampled_task] = sampled_task[
            group_nearest_requests(graph, self.context[self.sample])
        ]
        return np.where(is_single, neighborhood[self.task], self.task)

    def _select_one_run_per_task(self, mask: Array) -> Array:
        """Return rows in the order of the tasks' hashes, which is random and reproducible."""
        rows = np.flatnonzero(mask)
        return np.asarray(rows[np.unique(self.task[rows], return_index=True)[1]])

    def _build_graph(self, mask: Array) -> RequestGraph:
        self.sample = self._select_one_run_per_task(mask)[:MAX_SAMPLE_SIZE]
        index = np.full(len(self.task), ABSENT)
        index[self.task[self.sample]] = np.arange(len(self.sample))
        calls = binarize_matrix(
            sum_rows(self.usage.call_matrix, index[self.task], len(self.sample))
        )
        features = hash_requests(self._read_requests(self.sample))
        self.graph = build_request_graph(features, calls, self.parameters)
        return self.graph

    def _read_requests(self, rows: Array) -> Iterator[str]:
        return (record.query or "" for record in self.runs.records(rows))

    def _add_contexts(
        self, cluster: Array, source: ContextSource, names: list[str] | None = None
    ) -> dict[int, str]:
        """Make a context of each non-negative `cluster`, and return the labels by cluster."""
        is_member = cluster != ABSENT
        size = np.bincount(cluster[is_member])
        calls = sum_rows(self.usage.call_matrix, cluster)[:, : self.usage.skills]
        overall_rate = calls.sum(axis=0) / max(size.sum(), 1)
        code, labels = np.zeros(len(size), np.int32), {}
        for index in np.argsort(-size, kind="stable")[: np.count_nonzero(size)].tolist():
            row = calls[[index]]
            rate = row.data / size[index]
            # A label names skills, never words of a request: those with the largest share of the
            # Kullback-Leibler divergence from the overall call rates.
            divergence = rate * np.log(safe_divide(rate, overall_rate[row.indices]) + 1e-3)
            top = row.indices[np.lexsort((row.indices, -divergence))[:LABEL_SKILL_COUNT]]
            skills = [self.usage.names[column] for column in top]
            label = LABEL_PREFIX + (names[index] if names else " + ".join(skills) or "no skills")
            self.label_counts[label] += 1
            if self.label_counts[label] > 1:
                label = f"{label} ({self.label_counts[label]})"
            code[index], labels[index] = len(self.labels), label
            self.labels.append(label)
            self.inferred[label] = InferredContext(source, int(size[index]))
        self.context[is_member] = code[cluster[is_member]]
        return labels
