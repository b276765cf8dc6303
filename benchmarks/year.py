"""Simulate a year of ten new skills a day, with a traffic shift halfway, under three policies."""

from collections import Counter, deque

import numpy as np
import time_machine

from skillwinnow import Library, admit, watch
from skillwinnow.runs import concat, from_records

from .files import write_skill
from .harness import PlotOption, format_counts, open_workspace, print_table
from .plots import plot_year
from .simulators import RetrievalWorld
from .simulators.retrieval_world import LOG_START_TIME, SECONDS_PER_DAY

KIND_FRACTIONS = {"duplicate": 0.43, "inert": 0.25, "harmful": 0.2, "unused": 0.1, "helpful": 0.02}
SKILLS_PER_DAY = 10
RUNS_PER_DAY = 1000
MAX_IDLE_DAYS = 30
LOG_RETENTION_DAYS = 45
WATCH_INTERVAL_DAYS = 5
ROLLOUT_BUDGET = 12_000


class AppendOnlyPolicy:
    label = "append only"

    def __init__(self, world, root):
        self.world = world
        self.root = root
        self.offer = world.build_offer([])
        self.events = Counter()

    def add_skill(self, index, day):
        self.offer[index] = (1.0, [])

    def end_day(self, day):
        """Change the library in response to the day's runs."""

    def generate_runs(self, day):
        runs = self.world.generate_logs(RUNS_PER_DAY, (day, day + 1), self.offer)
        return [run | {"model": None} for run in runs]


class RemoveUnusedPolicy(AppendOnlyPolicy):
    label = "remove the unused"

    def __init__(self, world, root):
        super().__init__(world, root)
        self.last_call_day = dict.fromkeys(self.offer, 0)

    def add_skill(self, index, day):
        super().add_skill(index, day)
        self.last_call_day[index] = day

    def end_day(self, day):
        for run in self.generate_runs(day):
            for step in run["steps"]:
                self.last_call_day[self.world.index[step["skill"]]] = day
        for index in list(self.offer):
            if day - self.last_call_day[index] >= MAX_IDLE_DAYS:
                del self.offer[index]


class AdmitAndWatchPolicy(AppendOnlyPolicy):
    label = "admit and watch"

    def __init__(self, world, root):
        super().__init__(world, root)
        for skill in world.skills:
            write_skill(root, skill.name, world.render_skill(skill))
        (root / "skillwinnow.toml").write_text('embeddings = "none"\n[watch]\nmax_skills = 120\n')
        self.library = Library.open(root)
        self.daily_runs = deque(maxlen=LOG_RETENTION_DAYS)
        self.runs = from_records([])

    def add_skill(self, index, day):
        skill = self.world.skills[index]
        text = self.world.render_skill(skill)
        with time_machine.travel(LOG_START_TIME + day * SECONDS_PER_DAY):
            verdict = admit(self.library, text=text, runs=self.runs).verdict
        self.events[f"verdict {verdict}"] += 1
        if verdict == "probation":
            added = Library.open(write_skill(self.root, skill.name, text))
            self.library = self.library.replace(skills=[*self.library, *added])
            super().add_skill(index, day)

    def end_day(self, day):
        self.daily_runs.append(from_records(self.generate_runs(day)))
        if (day + 1) % WATCH_INTERVAL_DAYS:
            return
        self.runs = concat(*self.daily_runs)
        with time_machine.travel(LOG_START_TIME + (day + 1) * SECONDS_PER_DAY):
            result = watch(
                self.root,
                self.runs,
                runner=self.world,
                tasks=self.world.list_tasks(),
                budget=ROLLOUT_BUDGET,
                apply=True,
                seed=day,
            )
        self.events.update([t.kind for t in result.triggers if t.new], rollouts=result.rollouts)
        self.events.update([result.verdict or "no plan"], rollbacks=int(bool(result.rolled_back)))
        self.library = library = Library.open(self.root)
        self.offer = {self.world.index[s.name]: (library.weight(s.name), []) for s in library}


def simulate_year(policy_type, root, seed, day_count):
    """Return the daily library sizes, the true success rate every third day, and event counts."""
    world = RetrievalWorld(seed=seed, skills=48, per_type=4, late=0, model_gain=0, available=True)
    type_indexes = np.arange(len(world.types))
    # Halfway, three task types stop and three others start.
    traffic_by_half = [
        np.where(is_inactive, 0, world.traffic) / world.traffic[~is_inactive].sum()
        for is_inactive in (type_indexes // 3 == 0, type_indexes // 3 == 1)
    ]
    rng = np.random.default_rng(seed)
    policy = policy_type(world, root)
    sizes, success_rates = [], []
    for day in range(day_count):
        world.traffic = traffic = traffic_by_half[day >= day_count // 2]
        for _ in range(SKILLS_PER_DAY):
            kind = rng.choice(list(KIND_FRACTIONS), p=list(KIND_FRACTIONS.values()))
            type_index = rng.choice(type_indexes[:-1], p=traffic[:-1] / traffic[:-1].sum())
            policy.add_skill(world.add_skill(kind, type_index, creation_day=0), day)
        sizes.append(len(policy.offer))
        if day % 3 == 2:
            success_rates.append(float(traffic @ world.evaluate_offer(policy.offer, 1000)))
        policy.end_day(day)
    return sizes, success_rates, policy.events


def main(seed: int = 101, days: int = 365, plot: PlotOption = None):
    """Compare the policies. A full year takes about 15 minutes, mostly in verification."""
    with open_workspace() as workspace:
        results = {
            policy_type.label: simulate_year(policy_type, workspace / "skills", seed, days)
            for policy_type in (AppendOnlyPolicy, RemoveUnusedPolicy, AdmitAndWatchPolicy)
        }
    print_table(
        {
            "Policy": label,
            "Peak skills": max(sizes),
            "Final skills": sizes[-1],
            "Mean success": f"{np.mean(success_rates):.1%}",
            "Last month": f"{np.mean(success_rates[-10:]):.1%}",
            "Events": format_counts(events),
        }
        for label, (sizes, success_rates, events) in results.items()
    )
    if plot:
        plot_year(results, plot)
