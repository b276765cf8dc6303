"""A simulated agent that samples a few skills from those that look relevant.

Useless skills displace useful ones. The logs have the confounders of real logs: difficult task
types, difficult tasks that call more skills, recovery skills that run only after a failure,
required skills that nearly every run calls, niche skills that a few difficult tasks require,
rare but vital skills, similar skills with different jobs, and pairs that are harmful only together.
"""

import zlib
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from .base import Simulator, build_oracle_decisions, sigmoid
from .world_library import WorldConfig, WorldLibrary

USELESS_KINDS = ("harmful", "inert", "unused", "conflicting")
DEMANDED_KINDS = ("required", "niche")  # The agent looks these up instead of sampling them.
NO_SKILL = -1
EMPTY_SLOT_COUNT = 3  # Selections that call no skill, so that a small library is not forced.
STEP_FAILURE_COST = 1.6  # Log-odds lost when a step fails and no skill recovers it.
LOST_WEIGHT = 0.05  # A skill with a lower weight is missed half the time, and counts as lost.
EVALUATION_RUN_COUNT = 6000
LOG_BATCH_SIZE = 100_000
LOG_START = datetime(2026, 10, 1, tzinfo=UTC)


class SimulatedRuns(NamedTuple):
    """One row per run."""

    called: np.ndarray  # Skill indexes, padded with NO_SKILL.
    has_failed_step: np.ndarray
    recovery_skill: np.ndarray  # A skill index or NO_SKILL.
    success_probability: np.ndarray


def compute_lookup_probability(weight):
    """Return the probability that the agent finds a down-weighted skill that it looks up."""
    return (1 + LOST_WEIGHT) * weight / (weight + LOST_WEIGHT)


class World(WorldLibrary, Simulator):
    """The sampling agent. Its effects are additive in log-odds."""

    config_type = WorldConfig

    def simulate(self, type_index, affinity, weights, difficulty, rng) -> SimulatedRuns:
        """Run tasks of one type.

        Args:
            type_index: The task type.
            affinity: Each skill's selection weight in this type, after down-weighting.
            weights: Each skill's weight; 0 if it is absent.
            difficulty: The log-odds penalty of each task.
            rng: The source of all randomness.
        """
        run_count = len(difficulty)
        candidates = np.union1d(np.flatnonzero(self.affinity[type_index]), np.flatnonzero(affinity))
        called = self._sample_skills(candidates, affinity, difficulty, rng)
        log_odds = self.base_log_odds[type_index] - difficulty
        for index, skill in enumerate(self.skills):
            if skill.kind in DEMANDED_KINDS and skill.type_index == type_index:
                is_required = difficulty > (0.6 if skill.kind == "niche" else -np.inf)
                call_probability = 0.95 * compute_lookup_probability(weights[index])
                is_called = is_required & (rng.random(run_count) < call_probability)
                called = np.column_stack([np.where(is_called, index, NO_SKILL), called])
                log_odds = log_odds - skill.effect * (is_required & ~is_called)
        log_odds = log_odds + self._sum_effects(type_index, candidates, called)

        has_failed_step = rng.random(run_count) < sigmoid(difficulty - 1.8)
        has_failed_step &= (called != NO_SKILL).any(axis=1)
        recovery_skill = np.full(run_count, NO_SKILL)
        recovery_draw = rng.random(run_count)
        for index, skill in enumerate(self.skills):
            if skill.kind == "recovery" and skill.type_index == type_index:
                call_probability = 0.7 * compute_lookup_probability(weights[index])
                recovery_skill[has_failed_step & (recovery_draw < call_probability)] = index
        cost_fraction = np.where(recovery_skill != NO_SKILL, 0.3, 1.0)
        log_odds = log_odds - STEP_FAILURE_COST * has_failed_step * cost_fraction
        return SimulatedRuns(called, has_failed_step, recovery_skill, sigmoid(log_odds))

    def _sample_skills(self, candidates, affinity, difficulty, rng):
        """Sample without replacement in proportion to `affinity`, by the Gumbel top-k method."""
        with np.errstate(divide="ignore"):
            logits = np.log(np.append(affinity[candidates], [0.4] * EMPTY_SLOT_COUNT))
        noise = rng.gumbel(size=(len(difficulty), len(logits)))
        order = np.argsort(-(logits + noise), axis=1)[:, : self.config.draws + 1]
        available = np.where(affinity[candidates] > 0, candidates, NO_SKILL)
        called = np.append(available, [NO_SKILL] * EMPTY_SLOT_COUNT)[order]
        is_easy = difficulty + rng.normal(0, 0.8, len(difficulty)) < 0.3
        called[is_easy, -1] = NO_SKILL
        return called

    def _sum_effects(self, type_index, candidates, called):
        """Return the log-odds that the sampled skills and their conflicts add to each run."""
        is_called = {int(index): (called == index).any(axis=1) for index in candidates}
        effect_by_job = {}
        for index, mask in is_called.items():
            skill = self.skills[index]
            if skill.type_index == type_index and skill.kind not in DEMANDED_KINDS:
                effect = skill.effect * mask
                effect_by_job[skill.job] = np.maximum(effect_by_job.get(skill.job, effect), effect)
        total = sum(effect_by_job.values())
        for job, other_index in self.conflicts:
            if job in effect_by_job and other_index in is_called:
                both_called = (effect_by_job[job] > 0) & is_called[other_index]
                total = total - 2.5 * self.config.effect * both_called
        return total

    def apply_decisions(self, decisions):
        """Return the affinity matrix and the skill weights (0 if absent) after a plan."""
        affinity = self.affinity.copy()
        weights = np.ones(len(self.skills))
        merges = self._list_merges(decisions)
        for decision in decisions:
            index = self.index[decision["skill"]]
            if decision["action"] == "remove":
                weights[index] = 0
            elif decision["action"] == "downweight":
                weights[index] = np.clip(decision.get("weight", 0.5), 0, 1)
            elif decision["action"] not in ("keep", "merge"):
                raise ValueError(f"unknown action in decision {decision}")
        for source, target in merges:
            affinity[:, target] = np.maximum(affinity[:, target], self.affinity[:, source])
            weights[source] = 0
        for _, target in merges:
            if not weights[target]:
                raise ValueError(f"merge target {self.skills[target].name} is absent")
        return affinity * weights, weights

    def _list_merges(self, decisions):
        return [
            (self.index[decision["skill"]], self.index[decision["into"]])
            for decision in decisions
            if decision["action"] == "merge" and decision["into"] != decision["skill"]
        ]

    def get_task_difficulties(self, type_index):
        """Return the difficulty of each task of one type in the task file."""
        task_count = max(8, round(self.traffic[type_index] * 1000))
        rng = np.random.default_rng([self.config.seed, type_index, 7])
        return rng.normal(0, self.config.hardness, task_count)

    def evaluate_type(self, type_index, affinity, weights) -> SimulatedRuns:
        """Run new tasks of one type, with the same random numbers for every library."""
        rng = np.random.default_rng([self.config.seed, type_index])
        difficulty = rng.normal(0, self.config.hardness, EVALUATION_RUN_COUNT)
        return self.simulate(type_index, affinity[type_index], weights, difficulty, rng)

    def compute_success_rates(self, decisions):
        affinity, weights = self.apply_decisions(decisions)
        return np.array(
            [
                self.evaluate_type(type_index, affinity, weights).success_probability.mean()
                for type_index in range(len(self.types))
            ]
        )

    def get_oracle_decisions(self):
        return build_oracle_decisions(self.skills, USELESS_KINDS)

    def count_outcomes(self, decisions):
        weights = self.apply_decisions(decisions)[1]
        remaining = [self.skills[index] for index in np.flatnonzero(weights)]
        reachable_jobs = {self.skills[i].job for i in np.flatnonzero(weights >= LOST_WEIGHT)}
        lost_kinds = Counter(
            skill.kind
            for skill in self.skills
            if skill.kind not in (*USELESS_KINDS, "duplicate") and skill.job not in reachable_jobs
        )
        merges = self._list_merges(decisions)
        return {
            "skills_left": len(remaining),
            "called_skills_left": sum(skill.kind != "unused" for skill in remaining),
            "oracle_skills_left": len(self.skills) - len(self.get_oracle_decisions()),
            "useful_jobs_lost": dict(lost_kinds),
            "merges": len(merges),
            "duplicates_left": len(remaining) - len({skill.job for skill in remaining}),
            "duplicates": sum(skill.kind == "duplicate" for skill in self.skills),
            "wrong_merges": sum(
                self.skills[source].job != self.skills[target].job for source, target in merges
            ),
        }

    def create_records(self, type_index, affinity, weights, difficulty, rng):
        """Return one run record per task. The arguments are those of `simulate`."""
        runs = self.simulate(type_index, affinity, weights, difficulty, rng)
        succeeded = (rng.random(len(difficulty)) < runs.success_probability).tolist()
        failure_position = rng.random(len(difficulty))
        records = []
        for row, called in enumerate(runs.called.tolist()):
            steps = [self._create_step(index) for index in called if index != NO_SKILL]
            if runs.has_failed_step[row]:
                failed_index = int(failure_position[row] * len(steps))
                steps[failed_index]["status"] = "failure"
                if runs.recovery_skill[row] != NO_SKILL:
                    steps.insert(failed_index + 1, self._create_step(runs.recovery_skill[row]))
            task_type = self.types[type_index]
            records.append({"task_type": task_type, "steps": steps, "task_success": succeeded[row]})
        return records

    def _create_step(self, index):
        return {"skill": self.skills[index].name, "status": "success"}

    def generate_logs(self, run_count):
        rng = np.random.default_rng([self.config.seed, 1 << 20])
        for start in range(0, run_count, LOG_BATCH_SIZE):
            batch = self._generate_batch(min(LOG_BATCH_SIZE, run_count - start), rng)
            for run_index, row in enumerate(rng.permutation(len(batch)), start):
                record = batch[row]
                if not self.config.repeat:
                    record["task_id"] = f"run-{run_index}"
                elapsed = timedelta(seconds=int(run_index / run_count * 90 * 86400))
                yield record | {"timestamp": (LOG_START + elapsed).isoformat()}

    def _generate_batch(self, run_count, rng):
        affinity, weights = self.apply_decisions([])
        batch = []
        for type_index, count in enumerate(rng.multinomial(run_count, self.traffic)):
            task_difficulties = self.get_task_difficulties(type_index)
            task_indexes = rng.integers(len(task_difficulties), size=count)
            difficulty = rng.normal(0, self.config.hardness, count)
            if self.config.repeat:
                difficulty = task_difficulties[task_indexes]
            records = self.create_records(
                type_index, affinity[type_index], weights, difficulty, rng
            )
            for task_index, record in zip(task_indexes, records, strict=True):
                batch.append({"task_id": f"task-{type_index}-{task_index}"} | record)
        return batch

    def list_tasks(self):
        return [
            {"task_id": f"task-{type_index}-{task_index}", "task_type": task_type}
            for type_index, task_type in enumerate(self.types)
            for task_index in range(len(self.get_task_difficulties(type_index)))
        ]

    def __call__(self, request):
        task_id = request["task"]["task_id"]
        type_index, task_index = map(int, task_id.split("-")[1:])
        weights = np.zeros(len(self.skills))
        affinity = self.affinity[type_index].copy()
        for offered in request["skills"]:
            index = self.index[offered["name"]]
            weights[index] = min(1.0, max(0.0, float(offered.get("weight", 1.0))))
            for name in offered.get("absorbs") or ():
                affinity[index] = max(affinity[index], self.affinity[type_index, self.index[name]])
        difficulty = self.get_task_difficulties(type_index)[[task_index]]
        # As with a real agent, one seed gives independent results on different libraries.
        library_hash = zlib.crc32(weights.tobytes() + affinity.tobytes())
        seed = request.get("seed", 0) % 2**64
        rng = np.random.default_rng([seed, type_index, task_index, library_hash])
        [record] = self.create_records(type_index, affinity * weights, weights, difficulty, rng)
        return {"task_id": task_id} | record
