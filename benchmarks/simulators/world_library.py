"""Generate the task types and skills of `World`."""

from dataclasses import dataclass

import numpy as np

from benchmarks.files import format_skill

VERB_SYNONYMS = [
    ("summarize", "condense", "digest"),
    ("validate", "check", "verify"),
    ("search", "find", "look up"),
    ("translate", "localize", "render in another language"),
    ("export", "save", "write out"),
    ("compare", "contrast", "diff"),
    ("classify", "categorize", "label"),
    ("repair", "fix", "mend"),
    ("chart", "plot", "graph"),
    ("redact", "anonymize", "mask"),
    ("forecast", "predict", "project"),
    ("schedule", "plan", "book"),
    ("import", "load", "ingest"),
    ("approve", "sign off", "authorize"),
]
NOUNS = """invoices contracts emails tickets resumes orders shipments payslips recipes flights
prescriptions lectures patents tenders leases claims reviews surveys budgets podcasts commits
alerts backups datasets slides receipts refunds itineraries transcripts blueprints warranties
grants permits menus playlists manuscripts audits quotes rosters inventories""".split()
TEAMS = "retail clinic school harbor studio bank farm airline museum factory".split()
DESCRIPTION_TEMPLATES = (
    "{Verb} {noun}. Use when the user asks to {verb} {noun}.",
    "Helps to {verb} {noun}. Call it whenever someone needs to {verb} their {noun}.",
    "A procedure to {verb} {noun}, for requests that involve {noun}.",
)
STEP_VERBS = "Open List Filter Sort Group Count Copy Join Split Mark Review Record".split()
STEP_NOUNS = """header dates totals owner status fields history links notes index source
labels""".split()
REQUIRED_EFFECT = 2.5  # Log-odds that a task loses without a skill that it requires.
VITAL_EFFECT = 3.5
RARE_TYPE_COUNT = 2


@dataclass(frozen=True)
class WorldConfig:
    seed: int = 1
    skills: int = 200
    per_type: int = 10  # Skills per task type.
    harmful: float = 0.25  # This and the next two are fractions of the filler skills.
    duplicate: float = 0.25
    unused: float = 0.12
    effect: float = 0.9  # Log-odds of a typical helpful or harmful skill.
    skew: float = 0.9  # Zipf exponent of the traffic over task types.
    draws: int = 3  # Skill selections per run; a difficult task makes one more.
    hardness: float = 0.8  # Standard deviation of task difficulty, in log-odds.
    repeat: bool = True  # Logged runs repeat the task file; otherwise each is a new task.


@dataclass
class WorldSkill:
    name: str
    description: str
    kind: str
    job: int  # Index of the original. The effects of skills with one job do not add up.
    type_index: int  # The only task type in which it has an effect.
    effect: float


def get_type_name(type_index):
    cycle, noun_index = divmod(type_index, len(NOUNS))
    noun = NOUNS[noun_index]
    return f"{TEAMS[cycle % len(TEAMS)]}{cycle} {noun}" if cycle else noun


class WorldLibrary:
    """Task types and skills, drawn from the fields of `WorldConfig`.

    Attributes:
        base_log_odds: The log-odds of success in each task type without skills.
        conflicts: Index pairs of skills that lower success only together.
        affinity: The selection weight of each skill (column) in each task type (row).
    """

    def __init__(self, **fields):
        self.config = config = WorldConfig(**fields)
        self._rng = np.random.default_rng(config.seed)
        type_count = max(4, config.skills // config.per_type)
        self.types = [get_type_name(type_index) for type_index in range(type_count)]
        self.traffic = 1 / np.arange(1, type_count + 1) ** config.skew
        self.traffic[-RARE_TYPE_COUNT:] = 0.003 * self.traffic.sum()
        self.traffic /= self.traffic.sum()
        self.base_log_odds = self._rng.normal(0.4, 0.9, type_count)
        self.base_log_odds[-RARE_TYPE_COUNT:] = -1.8
        self.skills = []
        self.conflicts = []
        self._unused_verbs = [list(self._rng.permutation(len(VERB_SYNONYMS))) for _ in self.types]
        self._unused_synonyms = {}
        self._add_core_skills()
        self._add_filler_skills()
        self.affinity = self._draw_affinity()
        self.index = {skill.name: index for index, skill in enumerate(self.skills)}

    def render_skill(self, skill):
        """Return a SKILL.md of eight steps. A duplicate has its original's steps, less one."""
        seed = self.config.seed
        word_indexes = np.random.default_rng([seed, skill.job, 11]).integers(12, size=(5, 3))
        if skill.kind == "duplicate":
            dropped_step = np.random.default_rng([seed, self.index[skill.name], 12]).integers(5)
            word_indexes = np.delete(word_indexes, dropped_step, axis=0)
        noun = self.types[skill.type_index]
        specific_steps = [
            f"{STEP_VERBS[verb]} the {STEP_NOUNS[target]} of the {noun} by {STEP_NOUNS[key]}."
            for verb, target, key in word_indexes
        ]
        steps = ["Read the request.", f"Locate the {noun}.", *specific_steps, "Report the result."]
        body = "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))
        return format_skill(skill.name, skill.description, body)

    def _add_skill(self, kind, type_index, effect, original_index=None):
        """Add a skill and return its index, or None if no unused wording remains."""
        job = len(self.skills) if original_index is None else original_index
        if original_index is None and self._unused_verbs[type_index]:
            synonyms = VERB_SYNONYMS[self._unused_verbs[type_index].pop()]
            self._unused_synonyms[job] = [synonyms[index] for index in self._rng.permutation(3)]
        if not self._unused_synonyms.get(job):
            return None
        verb = self._unused_synonyms[job].pop()
        noun = self.types[type_index]
        template = DESCRIPTION_TEMPLATES[self._rng.integers(3)]
        description = template.format(Verb=verb.capitalize(), verb=verb, noun=noun)
        name = f"{verb.split()[0]} {noun}".replace(" ", "-")
        self.skills.append(WorldSkill(name, description, kind, job, type_index, effect))
        return len(self.skills) - 1

    def _add_core_skills(self):
        effect = self.config.effect
        for type_index in range(len(self.types)):
            if type_index >= len(self.types) - RARE_TYPE_COUNT:
                self._add_skill("vital", type_index, VITAL_EFFECT)
                continue
            helpful = self._add_skill("helpful", type_index, effect * self._rng.uniform(0.6, 1.6))
            self._add_skill("helpful", type_index, effect * self._rng.uniform(0.6, 1.6))
            if type_index % 4 == 1:
                conflicting = self._add_skill("conflicting", type_index, 0.3 * effect)
                self.conflicts.append((helpful, conflicting))
            if type_index % 3 == 0:
                self._add_skill("recovery", type_index, 0.0)
            if type_index % 5 == 2:
                self._add_skill("required", type_index, REQUIRED_EFFECT)
            elif type_index % 3 == 1:
                self._add_skill("niche", type_index, REQUIRED_EFFECT)

    def _add_filler_skills(self):
        rng, config = self._rng, self.config
        helpful = [index for index, skill in enumerate(self.skills) if skill.kind == "helpful"]
        kinds = ["harmful", "duplicate", "unused", "inert"]
        fractions = [config.harmful, config.duplicate, config.unused]
        for _ in range(200 * config.skills):
            if len(self.skills) >= config.skills:
                return
            kind = str(rng.choice(kinds, p=[*fractions, 1 - sum(fractions)]))
            if kind == "duplicate":
                original = self.skills[int(rng.choice(helpful))]
                effect = original.effect * rng.uniform(0.8, 1)
                self._add_skill(kind, original.type_index, effect, original.job)
            else:
                effect = -config.effect * rng.uniform(0.5, 1.5) if kind == "harmful" else 0.0
                self._add_skill(kind, int(rng.integers(len(self.types))), effect)
        raise ValueError(f"too few wordings for skills={config.skills}; lower per_type")

    def _draw_affinity(self):
        rng = self._rng
        affinity = np.zeros((len(self.types), len(self.skills)))
        for index, skill in enumerate(self.skills):
            if skill.kind in ("unused", "recovery", "required", "niche"):
                continue
            off_type_affinity = rng.uniform(0.05, 0.4)
            affinity[rng.integers(len(self.types)), index] = off_type_affinity
            own_type_affinity = 4.0 if skill.kind == "vital" else rng.lognormal(0, 0.4)
            affinity[skill.type_index, index] = own_type_affinity
        return affinity
