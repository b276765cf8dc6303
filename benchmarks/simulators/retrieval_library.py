"""Generate the tasks and skills of `RetrievalWorld`."""

import zlib
from dataclasses import dataclass

import numpy as np

SUBJECTS = """ledger timesheet firmware waybill syllabus mortgage genome catalog turbine lawsuit
vineyard newsletter certificate telescope pension warehouse screenplay vaccine sitemap donation
aquarium ballot elevator glossary harvest insurance kiosk laundry marathon nursery orchestra
parking quarry railway satellite theatre uniform voucher wedding yacht""".split()
VERBS = """reconcile archive estimate publish inspect migrate encrypt rank annotate compress
calibrate dispatch renew simulate tabulate benchmark cancel print subscribe rename""".split()
ASPECTS = """currency region deadline supplier priority quarter language category signature weight
address revision capacity discount sensor licence duration colour balance origin""".split()
STEP_VERBS = """Fetch Parse Tally Flag Trim Stamp Queue Cache Scan Align Weigh Round Pin Fold Tag
Test""".split()
DUPLICATE_SUFFIXES = ("v2", "improved", "enhanced", "quick", "new", "robust")
FILLER_FRACTIONS = {"inert": 0.33, "harmful": 0.27, "duplicate": 0.28, "unused": 0.12}


@dataclass(frozen=True)
class RetrievalConfig:
    seed: int = 1
    skills: int = 200
    per_type: int = 12  # Skills per task type.
    tasks: int = 1200  # Size of the task file.
    days: int = 90
    top: int = 4  # Number of skills that the retriever offers.
    noise: float = 0.35  # Standard deviation of log scores; at 0 the task determines the offer.
    late: float = 0.35  # Fraction of skills that are added during the log.
    model_gain: float = 0.15  # Fraction of failures that the newer model avoids.
    repeat: bool = True  # Logged runs repeat the task file; otherwise each is a new task.
    available: bool = False  # Log the retriever's offer.
    queries: bool = True  # Log the request.


@dataclass
class RetrievalSkill:
    name: str
    kind: str
    type_index: int
    job: int  # Index of the original. The effects of skills with one job do not add up.
    verb: str
    aspect: str
    topic: np.ndarray  # A unit vector.
    affinity: dict[int, float]  # Retrieval weight by task type.
    effect: dict[int, float]  # By task type; negative if harmful.
    partner: int | None  # Index of its prerequisite, or of the skill that it conflicts with.
    creation_day: float


@dataclass
class TaskBatch:
    """Tasks of one type, one per row."""

    type_index: int
    number: np.ndarray
    topic: np.ndarray
    base_rate: np.ndarray  # Success probability without skills.

    def __len__(self):
        return len(self.number)

    def __getitem__(self, rows):
        return TaskBatch(self.type_index, self.number[rows], self.topic[rows], self.base_rate[rows])


def draw_unit_vectors(rng, count):
    points = rng.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def get_type_name(type_index):
    cycle, subject_index = divmod(type_index, len(SUBJECTS))
    return SUBJECTS[subject_index] + (str(cycle + 1) if cycle else "")


class RetrievalLibrary:
    """Task types, tasks and skills, drawn from the fields of `RetrievalConfig`."""

    def __init__(self, **fields):
        self.config = config = RetrievalConfig(**fields)
        self._rng = rng = np.random.default_rng(config.seed)
        type_count = max(4, config.skills // config.per_type)
        self.types = [get_type_name(type_index) for type_index in range(type_count)]
        self.traffic = rng.dirichlet(np.full(type_count, 2.0))
        self.traffic[-1] = 0.005
        self.traffic /= self.traffic.sum()
        self.base_rates = rng.uniform(0.25, 0.65, type_count)
        self.skills = []
        self.index = {}
        self.skills_by_type = [[] for _ in self.types]
        self._add_core_skills()
        while len(self.skills) < config.skills:
            kind = rng.choice(list(FILLER_FRACTIONS), p=list(FILLER_FRACTIONS.values()))
            self.add_skill(kind, rng.integers(type_count - 1))
        task_counts = np.maximum(8, self.traffic * config.tasks).astype(int)
        self.task_pools = [
            self.draw_tasks(type_index, count, rng) for type_index, count in enumerate(task_counts)
        ]

    def _add_core_skills(self):
        *common_types, rare_type = range(len(self.types))
        self.add_skill("vital", rare_type)
        for type_index in common_types:
            helpful = self.add_skill("helpful", type_index)
            self.add_skill("helpful", type_index)
            if type_index % 4 == 0:
                self.add_skill("conflicting", type_index, partner=helpful)
            if type_index % 4 == 1:
                self.add_skill("enabled", type_index, partner=self.add_skill("setup", type_index))
            if type_index % 4 == 2:
                self.add_skill("misused", type_index)
            if type_index % 3 != 2:
                self.add_skill(("needed", "recovery")[type_index % 3], type_index)
            if type_index % 7 == 0:
                self.add_skill("generalist", type_index)

    def add_skill(self, kind, type_index, partner=None, creation_day=None):
        """Add a skill of `kind` to a task type and return its index."""
        rng, kind, type_index = self._rng, str(kind), int(type_index)
        index = job = len(self.skills)
        topic = draw_unit_vectors(rng, 1)[0] if partner is None else self.skills[partner].topic
        affinity, effect = self._draw_affinity_and_effect(kind, type_index)
        if kind == "conflicting":
            topic = topic + 0.8 * draw_unit_vectors(rng, 1)[0]
        if kind == "duplicate":
            originals = [s for s in self.skills_by_type[type_index] if s.kind == "helpful"]
            original = originals[rng.integers(len(originals))]
            job, topic, effect = original.job, original.topic, original.effect
            verb, aspect = original.verb, original.aspect
            name = f"{original.name}-{rng.choice(DUPLICATE_SUFFIXES)}"
        else:
            verb, aspect = self._draw_wording(type_index)
            name = f"{verb}-{self.types[type_index]}-{aspect}"
        if name in self.index:
            name += f"-{index}"
        if creation_day is None:
            is_late = kind not in ("vital", "needed", "setup") and rng.random() < self.config.late
            late_day = rng.uniform(0, 0.8 * self.config.days)
            creation_day = late_day if is_late else 0.0
        topic = topic / np.linalg.norm(topic)
        skill = RetrievalSkill(
            name=name,
            kind=kind,
            type_index=type_index,
            job=job,
            verb=verb,
            aspect=aspect,
            topic=topic,
            affinity=affinity,
            effect=effect,
            partner=partner,
            creation_day=creation_day,
        )
        self.index[name] = index
        self.skills.append(skill)
        self.skills_by_type[type_index].append(skill)
        return index

    def _draw_affinity_and_effect(self, kind, type_index):
        rng, common_count = self._rng, len(self.types) - 1
        other_type = (type_index + 1 + int(rng.integers(common_count - 1))) % common_count
        affinity = {type_index: rng.lognormal(0, 0.25)}
        gain = rng.uniform(0.2, 0.45)
        match kind:
            case "helpful":
                return affinity, {type_index: gain}
            case "enabled":
                return affinity, {type_index: gain + 0.2}
            case "conflicting":
                return affinity, {type_index: 0.08}
            case "harmful":
                affinity[other_type] = 0.4
                return affinity, dict.fromkeys(affinity, -rng.uniform(0.12, 0.4))
            case "inert":
                return affinity | {other_type: 0.4}, {}
            case "misused":
                return affinity | {other_type: 0.9}, {type_index: gain + 0.1, other_type: -0.25}
            case "generalist":
                types = [i for i in range(common_count) if i == type_index or rng.random() < 0.4]
                return dict.fromkeys(types, 0.8), dict.fromkeys(types, gain / 2)
            case "unused":
                return {}, {}
        return affinity, {}

    def _draw_wording(self, type_index):
        """Return a (verb, aspect) pair, unused in the task type if possible."""
        used = {(skill.verb, skill.aspect) for skill in self.skills_by_type[type_index]}
        used_verbs = {verb for verb, _ in used}
        verbs = [verb for verb in VERBS if verb not in used_verbs] or VERBS
        pairs = [(verb, aspect) for verb in verbs for aspect in ASPECTS]
        pairs = [pair for pair in pairs if pair not in used] or sorted(used)
        return pairs[self._rng.integers(len(pairs))]

    def describe_job(self, skill):
        return f"{skill.verb} the {self.types[skill.type_index]} {skill.aspect}"

    def render_skill(self, skill):
        """Return a SKILL.md of seven steps. A duplicate rewords the description and lacks one."""
        job = self.describe_job(skill)
        description = f"{job.capitalize()}. Use when a request is to {job}."
        rng = np.random.default_rng([self.config.seed, skill.job])
        word_indexes = rng.integers(len(STEP_VERBS), size=(6, 3))
        if skill.kind == "duplicate":
            description = f"A way to {job}, for any request to {job}."
            word_indexes = np.delete(word_indexes, zlib.crc32(skill.name.encode()) % 6, axis=0)
        subject = self.types[skill.type_index]
        steps = [
            f"{STEP_VERBS[verb]} each {subject} {ASPECTS[target]} against its {ASPECTS[key]}."
            for verb, target, key in word_indexes
        ]
        steps.append(f"Now {job}.")
        body = "".join(f"{number}. {step}\n" for number, step in enumerate(steps, 1))
        return f"---\nname: {skill.name}\ndescription: {description}\n---\n\n{body}"

    def draw_tasks(self, type_index, count, rng, first_number=0):
        mean_rate = self.base_rates[type_index]
        base_rate = rng.beta(6 * mean_rate, 6 * (1 - mean_rate), count)
        numbers = first_number + np.arange(count)
        return TaskBatch(type_index, numbers, draw_unit_vectors(rng, count), base_rate)
