"""A simulated agent that calls the top skills of a noisy retriever.

The task largely determines which skills are called, including harmful ones. A helpful skill
removes a fraction of the failure probability and a harmful one scales success down, so effects are
not logistic. Skills are added over time and the model changes during the log. Scores describe the
last day: every skill is present, on the newer model.

An offer maps each available skill's index to its weight and the indexes merged into it.
"""

import zlib
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from .base import Simulator, build_oracle_decisions
from .retrieval_library import FILLER_FRACTIONS, RetrievalConfig, RetrievalLibrary
from .world import USELESS_KINDS

LOG_START_TIME = datetime(2026, 1, 5, tzinfo=UTC).timestamp()
SECONDS_PER_DAY = 86400
MIN_RETRIEVAL_SCORE = 0.25
LOST_WEIGHT = 0.15  # A skill with a lower weight is seldom retrieved, and counts as lost.
MODEL_CHANGE_FRACTION = 0.55  # The point in the log at which the newer model starts.
DEMANDED_KINDS = ("needed", "vital")
LOG_BATCH_SIZE = 50_000


class RetrievedRuns(NamedTuple):
    """One row per run. Columns correspond to `candidates`."""

    candidates: list[int]
    is_offered: np.ndarray
    is_called: np.ndarray
    rank: np.ndarray
    failed_column: np.ndarray  # -1 if no step failed.
    recovery_column: np.ndarray  # -1 if no skill recovered.
    success_probability: np.ndarray


def is_demanded(skill, tasks):
    """Return which tasks depend on a skill of one of `DEMANDED_KINDS`."""
    return (tasks.topic @ skill.topic > 0.8) | (skill.kind == "vital")


class RetrievalWorld(RetrievalLibrary, Simulator):
    """The retrieval agent."""

    config_type = RetrievalConfig

    def simulate(self, tasks, offer, rng, day=None) -> RetrievedRuns:
        """Run a `TaskBatch` with `offer`, each task on its `day` (by default after the log)."""
        day = np.broadcast_to(np.inf if day is None else day, len(tasks))
        candidates, scores = self._score_candidates(tasks, offer, day)
        # Drawn before anything that depends on the offer, as common random numbers.
        recovery_draw, failure_draw, position_draw = rng.random((3, len(tasks)))
        scores *= rng.lognormal(0, self.config.noise, scores.shape)
        would_recover = {
            column: recovery_draw < 0.8 * offer[index][0] * (scores[:, column] > 0)
            for column, index in enumerate(candidates)
            if self.skills[index].kind == "recovery"
        }
        scores[:, list(would_recover)] = 0
        rank = np.argsort(np.argsort(-scores, axis=1), axis=1)
        is_offered = (rank < self.config.top) & (scores > MIN_RETRIEVAL_SCORE)
        is_called = is_offered & (rng.random(scores.shape) < 0.97 - 0.12 * rank)
        probability = self._compute_success_probability(tasks, candidates, is_called, day)

        has_failed_step = (failure_draw < 0.3 * (1 - tasks.base_rate)) & is_called.any(axis=1)
        failure_position = (position_draw * is_called.sum(axis=1))[:, None]
        failed_column = (is_called.cumsum(axis=1) > failure_position).argmax(axis=1)
        failed_column[~has_failed_step] = -1
        recovery_column = np.full(len(tasks), -1)
        for column, mask in would_recover.items():
            recovery_column[has_failed_step & mask] = column
            is_offered[has_failed_step & mask, column] = True
        probability *= np.where(has_failed_step, np.where(recovery_column >= 0, 0.85, 0.4), 1)
        return RetrievedRuns(
            candidates, is_offered, is_called, rank, failed_column, recovery_column, probability
        )

    def _score_candidates(self, tasks, offer, day):
        """Return the retrievable skills and their scores, with a final column of zeros."""
        candidates, columns = [], []
        for index, (weight, merged_indexes) in offer.items():
            members = [self.skills[member] for member in (index, *merged_indexes)]
            member_scores = [
                5.0 * is_demanded(skill, tasks)
                if skill.kind in DEMANDED_KINDS
                else skill.affinity[tasks.type_index] * np.exp(1.3 * (tasks.topic @ skill.topic))
                for skill in members
                if tasks.type_index in skill.affinity
            ]
            if member_scores:
                exists = day >= self.skills[index].creation_day
                candidates.append(index)
                columns.append(np.max(member_scores, axis=0) * weight * exists)
        return candidates, np.column_stack([*columns, np.zeros(len(tasks))])

    def _uses_newer_model(self, day):
        return day > MODEL_CHANGE_FRACTION * self.config.days

    def _compute_success_probability(self, tasks, candidates, is_called, day):
        model_gain = self.config.model_gain * self._uses_newer_model(day)
        failure_probability = (1 - tasks.base_rate) * (1 - model_gain)
        factor = np.ones(len(tasks))
        called_by_job = {}
        for column, index in enumerate(candidates):
            job = self.skills[index].job
            called_by_job[job] = called_by_job.get(job, False) | is_called[:, column]
        for job, job_called in called_by_job.items():
            skill = self.skills[job]
            effect = skill.effect.get(tasks.type_index, 0.0)
            both_called = job_called & called_by_job.get(skill.partner, False)
            if skill.kind == "conflicting":
                factor *= 1 - 0.55 * both_called
            is_active = both_called if skill.kind == "enabled" else job_called
            failure_probability *= 1 - max(effect, 0) * is_active
            factor *= 1 + min(effect, 0) * is_active
        for skill in self.skills_by_type[tasks.type_index]:
            if skill.kind in DEMANDED_KINDS:
                # Tasks that depend on a "needed" skill are difficult even with it.
                factor_with_skill = 0.9 if skill.kind == "vital" else 0.55
                demand_factor = np.where(called_by_job.get(skill.job, 0), factor_with_skill, 0.05)
                factor *= np.where(is_demanded(skill, tasks), demand_factor, 1)
        return np.minimum(1 - failure_probability, 0.96) * factor

    def _describe_tasks(self, tasks):
        """Return task file lines. Each query names the job of the nearest core skill."""
        subject = self.types[tasks.type_index]
        numbers = tasks.number.tolist()
        lines = [{"task_id": f"{subject}-{number}", "task_type": subject} for number in numbers]
        if self.config.queries:
            type_skills = self.skills_by_type[tasks.type_index]
            core_skills = [skill for skill in type_skills if skill.kind not in FILLER_FRACTIONS]
            nearest = (tasks.topic @ np.array([s.topic for s in core_skills]).T).argmax(axis=1)
            for line, number, index in zip(lines, numbers, nearest, strict=True):
                line["query"] = f"Please {self.describe_job(core_skills[index])} for case {number}"
        return lines

    def create_records(self, tasks, offer, rng, day=None):
        """Return one run record per task. With `day`, records have a timestamp and a model."""
        runs = self.simulate(tasks, offer, rng, day)
        names = [self.skills[index].name for index in runs.candidates]
        succeeded = (rng.random(len(tasks)) < runs.success_probability).tolist()
        call_order = np.argsort(np.where(runs.is_called, runs.rank, np.inf), axis=1).tolist()
        call_counts = runs.is_called.sum(axis=1)
        records = self._describe_tasks(tasks)
        for row, record in enumerate(records):
            steps = []
            for column in call_order[row][: call_counts[row]]:
                status = "failure" if column == runs.failed_column[row] else "success"
                steps.append({"skill": names[column], "status": status})
                if status == "failure" and runs.recovery_column[row] >= 0:
                    steps.append({"skill": names[runs.recovery_column[row]], "status": "success"})
            record.update(steps=steps, task_success=succeeded[row])
            if self.config.available:
                record["available"] = [names[i] for i in np.flatnonzero(runs.is_offered[row])]
            if day is not None:
                seconds = int(LOG_START_TIME + day[row] * SECONDS_PER_DAY)
                record["timestamp"] = datetime.fromtimestamp(seconds, UTC).isoformat()
                record["model"] = "model-b" if self._uses_newer_model(day[row]) else "model-a"
        return records

    def generate_logs(self, run_count, day_range=None, offer=None):
        """Yield run records over `day_range` with `offer`; by default all days and skills."""
        first_day, last_day = day_range or (0, self.config.days)
        offer = self.build_offer([]) if offer is None else offer
        first_second = int(first_day * SECONDS_PER_DAY)
        rng = np.random.default_rng([self.config.seed, first_second, 1])
        for start in range(0, run_count, LOG_BATCH_SIZE):
            size = min(LOG_BATCH_SIZE, run_count - start)
            day = first_day + (last_day - first_day) * (start + np.arange(size)) / run_count
            type_indexes = rng.choice(len(self.types), size, p=self.traffic)
            batch = [None] * size
            for type_index in np.unique(type_indexes).tolist():
                rows = np.flatnonzero(type_indexes == type_index)
                if self.config.repeat:
                    pool = self.task_pools[type_index]
                    tasks = pool[rng.integers(len(pool), size=len(rows))]
                else:
                    first_number = (first_second + 1) * 10**8 + start
                    tasks = self.draw_tasks(type_index, len(rows), rng, first_number)
                records = self.create_records(tasks, offer, rng, day[rows])
                for row, record in zip(rows, records, strict=True):
                    batch[row] = record
            yield from batch

    def list_tasks(self):
        return [line for pool in self.task_pools for line in self._describe_tasks(pool)]

    def __call__(self, request):
        subject, _, number = request["task"]["task_id"].rpartition("-")
        tasks = self.task_pools[self.types.index(subject)][[int(number)]]
        offer = {
            self.index[skill["name"]]: (
                skill.get("weight", 1.0),
                [self.index[name] for name in skill.get("absorbs") or ()],
            )
            for skill in request["skills"]
        }
        # As with a real agent, one seed gives independent results on different libraries.
        seed = zlib.crc32(repr([request.get("seed"), subject, number, offer]).encode())
        return self.create_records(tasks, offer, np.random.default_rng(seed))[0]

    def build_offer(self, decisions):
        """Return the offer after a plan's decisions, given as dicts."""
        offer = {index: (1.0, []) for index in range(len(self.skills))}
        for decision in decisions:
            index = self.index[decision["skill"]]
            if decision["action"] == "merge":
                offer[self.index[decision["into"]]][1].append(index)
            if decision["action"] in ("merge", "remove"):
                del offer[index]
            elif decision.get("weight") is not None:
                offer[index] = (decision["weight"], offer[index][1])
        return offer

    def evaluate_offer(self, offer, task_count=6000):
        """Return the true success rate of each task type, over `task_count` new tasks each."""
        rates = []
        for type_index in range(len(self.types)):
            rng = np.random.default_rng([self.config.seed, type_index, 2])
            tasks = self.draw_tasks(type_index, task_count, rng)
            rates.append(self.simulate(tasks, offer, rng).success_probability.mean())
        return np.array(rates)

    def compute_success_rates(self, decisions):
        return self.evaluate_offer(self.build_offer(decisions))

    def get_oracle_decisions(self):
        return build_oracle_decisions(self.skills, USELESS_KINDS)

    def count_outcomes(self, decisions):
        offer, skills = self.build_offer(decisions), self.skills
        reachable_jobs = {skills[index].job for index in offer if offer[index][0] >= LOST_WEIGHT}
        useful = [skill for skill in skills if skill.kind not in (*USELESS_KINDS, "duplicate")]
        lost_kinds = Counter(skill.kind for skill in useful if skill.job not in reachable_jobs)
        merges = [(skills[i], skills[target]) for target in offer for i in offer[target][1]]
        return {
            "useful_jobs_lost": dict(lost_kinds),
            "skills_left": len(offer),
            "duplicates_left": len(offer) - len({skills[index].job for index in offer}),
            "duplicates": sum(skill.kind == "duplicate" for skill in skills),
            "merges": len(merges),
            "wrong_merges": sum(source.job != target.job for source, target in merges),
        }
