"""Check interval coverage, false findings on shuffled outcomes, and conflict detection."""

import copy
from dataclasses import replace

import numpy as np

from skillwinnow import Library, curate, read_runs
from skillwinnow.estimation import build_evidence

from .harness import CacheOption, SeedsOption, format_fraction, open_workspace, print_table
from .scenarios import read_simulation
from .simulators import RetrievalWorld, World

SHUFFLES_PER_LOG = 10
MIN_COMMON_TRAFFIC = 0.03
SAMPLED_KINDS = ("harmful", "helpful", "duplicate", "inert", "conflicting", "vital")


def compute_true_effect(world, index):
    """Return the skill's mean effect on the success probability of the runs that call it."""
    skill = world.skills[index]
    counterfactual = copy.copy(world)
    counterfactual.skills = [replace(s, effect=0.0) if s is skill else s for s in world.skills]
    counterfactual.conflicts = [pair for pair in world.conflicts if pair[1] != index]
    library = world.apply_decisions([])
    total_effect = call_rate = 0.0
    for type_index in np.flatnonzero(world.affinity[:, index]):
        runs = world.evaluate_type(type_index, *library)
        is_called = (runs.called == index).any(axis=1)
        call_rate += world.traffic[type_index] * is_called.mean()
        if type_index == skill.type_index and skill.effect:
            baseline = counterfactual.evaluate_type(type_index, *library).success_probability
            difference = runs.success_probability - baseline
            total_effect += world.traffic[type_index] * np.mean(is_called * difference)
    return total_effect / call_rate


def load_simulation(simulator, workspace, run_count):
    directory = simulator.write_cached(workspace, run_count)
    return Library.open(directory / "skills"), read_runs(directory / "logs.jsonl")


def measure_coverage(workspace, seeds, run_count, repeat):
    covered = []
    for seed in seeds:
        world = World(seed=seed, repeat=repeat)
        evidence = build_evidence(*load_simulation(world, workspace, run_count)).skills
        for index, skill in enumerate(world.skills):
            if skill.kind in SAMPLED_KINDS and (utility := evidence[skill.name].utility):
                covered.append(utility.low <= compute_true_effect(world, index) <= utility.high)
    return f"{np.mean(covered):.1%} of {len(covered):,}"


def measure_false_findings(simulator_type, workspace, seeds, run_count):
    finding_count = eviction_count = 0
    for seed in seeds:
        library, runs = load_simulation(simulator_type(seed=seed), workspace, run_count)
        for shuffle in range(SHUFFLES_PER_LOG):
            outcome = np.random.default_rng([seed, shuffle]).permutation(runs.outcome)
            plan = curate(library, replace(runs, outcome=outcome))
            findings = {d.finding for d in plan.decisions} & {
                "harmful",
                "conflict",
                "trigger",
                "crowding",
            }
            finding_count += bool(findings or plan.conflicts)
            eviction_count += any(d.action in ("remove", "downweight") for d in plan.decisions)
    fraction = format_fraction(finding_count, len(seeds) * SHUFFLES_PER_LOG)
    return f"{fraction} (with a removal or down-weight: {eviction_count})"


def measure_conflicts(workspace, seeds):
    detected, is_false = [], []
    for seed in seeds:
        world = World(seed=seed)
        plan = curate(*read_simulation(world.write_cached(workspace, 20_000)))
        reported = [{world.skills[world.index[n]].job for n in c.skills} for c in plan.conflicts]
        for pair in world.conflicts:
            if world.traffic[world.skills[pair[0]].type_index] >= MIN_COMMON_TRAFFIC:
                detected.append(set(pair) in reported)
        is_false += [jobs not in map(set, world.conflicts) for jobs in reported]
    false_fraction = format_fraction(sum(is_false), len(is_false))
    return f"{format_fraction(sum(detected), len(detected))}; {false_fraction} reported are false"


def run_checks(workspace, seeds):
    for run_count, repeat in (20_000, True), (2_000, True), (20_000, False):
        label = f"Coverage of 90% intervals, {run_count:,} runs, {repeat=}"
        yield label, measure_coverage(workspace, seeds, run_count, repeat)
    for simulator_type, run_count in (World, 20_000), (World, 2_000), (RetrievalWorld, 20_000):
        label = f"Shuffled logs with a finding, {simulator_type.__name__}, {run_count:,} runs"
        yield label, measure_false_findings(simulator_type, workspace, seeds, run_count)
    yield "Conflicts detected in common task types", measure_conflicts(workspace, seeds)


def main(seeds: SeedsOption = "201:211", cache: CacheOption = None):
    """Check the calibration of `curate` on simulated logs."""
    with open_workspace(cache) as workspace:
        checks = run_checks(workspace, seeds)
        print_table({"Check": label, "Result": result} for label, result in checks)
