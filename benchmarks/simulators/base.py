"""The interface and the scoring that all simulators share."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.files import read_json, write_json, write_jsonl, write_skill

CONFIG_FILE = "world.json"


def sigmoid(log_odds):
    return 1 / (1 + np.exp(-log_odds))


class Simulator(ABC):
    """An agent that writes logs, scores plans against its true effects and acts as a runner.

    The constructor takes the fields of `config_type` as keyword arguments. They determine the
    library, the logs and the scores, so the order of random draws must not change.

    Attributes:
        config: The instance of `config_type`.
        skills: The skills with their ground truth.
        index: The position in `skills` of each skill name.
        traffic: The fraction of runs in each task type.
    """

    config_type: type
    default_run_count = 20_000

    @classmethod
    def load(cls, directory: Path):
        """Recreate the simulator that wrote `directory`."""
        return cls(**read_json(directory / CONFIG_FILE))

    def write(self, directory: Path, run_count: int | None = None, omit=()):
        """Write skills/, logs.jsonl, tasks.jsonl and world.json.

        Args:
            directory: The output directory.
            run_count: The number of logged runs; `default_run_count` by default.
            omit: Fields to leave out of the logs, such as `task_type`.
        """
        records = self.generate_logs(self.default_run_count if run_count is None else run_count)
        for skill in self.skills:
            write_skill(directory / "skills", skill.name, self.render_skill(skill))
        write_jsonl(
            directory / "logs.jsonl",
            ({key: record[key] for key in record if key not in omit} for record in records),
        )
        write_jsonl(directory / "tasks.jsonl", self.list_tasks())
        write_json(directory / CONFIG_FILE, asdict(self.config))

    def write_cached(self, cache_directory: Path, run_count: int, omit=()) -> Path:
        """Call `write` in a subdirectory, unless it is already there, and return that."""
        key = repr((self.config, run_count, sorted(omit)))
        directory = cache_directory / hashlib.sha256(key.encode()).hexdigest()[:16]
        if not (directory / CONFIG_FILE).exists():
            self.write(directory, run_count, omit)
        return directory

    def score(self, decisions) -> dict:
        """Compute the true effect of a plan's decisions, given as dicts or `Decision` objects."""
        decisions = msgspec.to_builtins(decisions)
        initial_rates, oracle_rates = self._reference_rates
        plan_rates = self.compute_success_rates(decisions)
        before = float(self.traffic @ initial_rates)
        after = float(self.traffic @ plan_rates)
        oracle = float(self.traffic @ oracle_rates)
        gain_fraction = round((after - before) / (oracle - before), 3) if oracle > before else None
        return {
            "before": round(before, 4),
            "after": round(after, 4),
            "oracle": round(oracle, 4),
            "share_of_oracle_gain": gain_fraction,
            "worst_type_change": round(float((plan_rates - initial_rates).min()), 4),
            **self.count_outcomes(decisions),
        }

    @cached_property
    def _reference_rates(self):
        oracle_decisions = self.get_oracle_decisions()
        return self.compute_success_rates([]), self.compute_success_rates(oracle_decisions)

    @abstractmethod
    def render_skill(self, skill) -> str:
        """Return the skill's SKILL.md."""

    @abstractmethod
    def generate_logs(self, run_count):
        """Return an iterable of run records in time order."""

    @abstractmethod
    def list_tasks(self) -> list[dict]:
        """Return the tasks that the runner accepts."""

    @abstractmethod
    def get_oracle_decisions(self) -> list[dict]:
        """Return the plan that follows from each skill's kind. Another can slightly beat it."""

    @abstractmethod
    def compute_success_rates(self, decisions) -> np.ndarray:
        """Return the true success rate of each task type after `decisions`."""

    @abstractmethod
    def count_outcomes(self, decisions) -> dict:
        """Count the skills that `decisions` keep, lose and merge."""

    @abstractmethod
    def __call__(self, request) -> dict:
        """Return the run record for one runner request."""


def build_oracle_decisions(skills, useless_kinds):
    """Merge each duplicate into its original, and remove the skills of `useless_kinds`."""
    decisions = []
    for skill in skills:
        if skill.kind == "duplicate":
            original = skills[skill.job]
            decisions.append({"skill": skill.name, "action": "merge", "into": original.name})
        elif skill.kind in useless_kinds:
            decisions.append({"skill": skill.name, "action": "remove"})
    return decisions
