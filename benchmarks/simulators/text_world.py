"""A simulated agent on real request text, whose logs have no task types or task ids.

A topic is one MetaTool tool with its requests, and no request repeats. Each topic has a primary
skill (helpful, inert or harmful) and up to two competitors. Generic skills are selected in every
topic. Selection is a softmax over topic match and TF-IDF similarity. Topics differ in difficulty,
the most difficult depend on their primary skill, and difficult requests more often call two skills.
"""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import numpy as np

from benchmarks.files import format_skill, read_json, read_jsonl

from .base import Simulator, sigmoid
from .world import LOG_START, NO_SKILL

GENERIC_SKILLS = {
    "think-first": "Use before any request. Restate the goal and list assumptions.",
    "house-style": "Use for any answer to a user. Apply the house tone and layout.",
    "double-check": "Use when an answer has facts or numbers. Verify each of them.",
    "ask-questions": "Use when a request could be read in two ways. Ask before acting.",
}
GENERIC_TOPIC = -1
MIN_TOPIC_REQUESTS = 80
EVALUATION_REQUEST_COUNT = 25  # Per topic. They never appear in the logs.
LOST_WEIGHT = 0.25  # A useful skill with a lower weight counts as lost.


@dataclass(frozen=True)
class TextWorldConfig:
    data: str = "data"  # The directory that contains routing/metatool.
    seed: int = 1
    topics: int = 40
    effect: float = 1.3  # Log-odds of a typical helpful or harmful skill.
    topic_affinity: float = 3.0  # Selection log-odds added by a topic match.
    text_affinity: float = 5.0  # Selection log-odds per unit of TF-IDF cosine similarity.
    difficulty_sd: float = 0.8
    label_rate: float = 1.0  # Fraction of runs whose outcome is logged.
    label_noise: float = 0.0  # Fraction of logged outcomes that are inverted.


@dataclass(frozen=True)
class TextSkill:
    name: str
    description: str
    topic: int
    effect: float


def tokenize(text):
    return re.findall(r"[a-z]{3,}", text.lower())


def load_topics(directory):
    """Return (tool, requests) pairs, in descending order of request count."""
    requests = defaultdict(list)
    for row in read_jsonl(directory / "queries.jsonl.gz"):
        if len(row["skills"]) == 1:
            requests[row["skills"][0]].append(row["query"])
    topics = [(tool, requests[tool["name"]]) for tool in read_json(directory / "catalog.json")]
    topics = [topic for topic in topics if len(topic[1]) >= MIN_TOPIC_REQUESTS]
    return sorted(topics, key=lambda topic: -len(topic[1]))


def compute_tfidf_similarity(requests, descriptions):
    """Return the cosine similarity of each request (row) with each description (column)."""
    documents = [set(tokenize(request)) for request in requests]
    frequency = Counter(word for document in documents for word in document)
    idf = {word: np.log(len(documents) / count) for word, count in frequency.items()}
    postings = defaultdict(lambda: np.zeros(len(descriptions)))
    for column, description in enumerate(descriptions):
        words = sorted(set(tokenize(description)) & idf.keys())
        norm = np.linalg.norm([idf[word] for word in words])
        for word in words:
            postings[word][column] = idf[word] / norm
    similarity = np.zeros((len(documents), len(descriptions)))
    for row, document in enumerate(documents):
        for word in document & postings.keys():
            similarity[row] += idf[word] * postings[word]
        similarity[row] /= np.linalg.norm([idf[word] for word in document]) or 1
    return similarity


class TextWorld(Simulator):
    """The text agent. Its topics take the role of task types in scores."""

    config_type = TextWorldConfig
    default_run_count = 5000

    def __init__(self, data=TextWorldConfig.data, **fields):
        self.config = config = TextWorldConfig(data=str(Path(data).resolve()), **fields)
        rng = np.random.default_rng(config.seed)
        candidates = load_topics(Path(data, "routing/metatool"))[: int(1.5 * config.topics)]
        topics = [candidates[index] for index in rng.permutation(len(candidates))[: config.topics]]
        self.base_log_odds = rng.normal(0.1, 0.9, len(topics))
        generic_effects = rng.permutation([-0.7, -0.5, 0, 0.4]) * config.effect
        self.skills = [
            TextSkill(name, description, GENERIC_TOPIC, effect)
            for (name, description), effect in zip(
                GENERIC_SKILLS.items(), generic_effects, strict=True
            )
        ]
        self.requests = []
        request_topics, is_evaluation = [], []
        for topic, (tool, all_requests) in enumerate(topics):
            requests = [all_requests[index] for index in rng.permutation(len(all_requests))[:400]]
            self._add_topic_skills(topic, tool, [requests.pop(), requests.pop()], rng)
            self.requests += requests
            request_topics += [topic] * len(requests)
            is_evaluation += [index < EVALUATION_REQUEST_COUNT for index in range(len(requests))]
        self.topic = np.array(request_topics)
        self.is_evaluation = np.array(is_evaluation)
        self.traffic = np.bincount(self.topic[~self.is_evaluation]) / np.sum(~self.is_evaluation)
        self.index = {skill.name: index for index, skill in enumerate(self.skills)}
        self.difficulty = rng.normal(0, config.difficulty_sd, len(self.requests))
        self._compute_matrices(rng)
        self._row_by_request = {request: row for row, request in enumerate(self.requests)}
        self._runner_rng = np.random.default_rng()

    def _add_topic_skills(self, topic, tool, example_requests, rng):
        magnitudes = self.config.effect * rng.uniform(0.7, 1.3, 3)
        factor = rng.choice([1, 0, -1], p=[0.6, 0.2, 0.2])
        if topic % 8 == 0:  # A difficult topic: its primary skill is vital but often fails.
            self.base_log_odds[topic] = -3.0
            factor = 2
        hyphenated = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", tool["name"]).lower()
        name = re.sub(r"[^a-z0-9]+", "-", hyphenated).strip("-")
        self.skills.append(TextSkill(name, tool["description"], topic, factor * magnitudes[0]))
        for rank in range(rng.integers(3)):
            example = example_requests[rank]
            longest_words = sorted(dict.fromkeys(tokenize(example)), key=len, reverse=True)[:2]
            name = "-".join([*longest_words, f"{topic}{rank}"])
            effect = rng.choice([1, 0, -1], p=[0.2, 0.35, 0.45]) * magnitudes[rank + 1]
            description = f"Use for requests such as: {example[:300]}"
            self.skills.append(TextSkill(name, description, topic, effect))

    def _compute_matrices(self, rng):
        """Set the effect and the selection logit of each skill (column) on each request (row)."""
        skill_topics = np.array([skill.topic for skill in self.skills])
        is_on_topic = self.topic[:, None] == skill_topics
        is_generic = skill_topics == GENERIC_TOPIC
        descriptions = [skill.description for skill in self.skills]
        self.effect = (is_on_topic | is_generic) * np.array([s.effect for s in self.skills])
        self.selection_logit = (
            self.config.topic_affinity * is_on_topic
            + self.config.text_affinity * compute_tfidf_similarity(self.requests, descriptions)
            + 2.2 * is_generic
            + rng.normal(0, 0.4, len(self.skills))
            - 3.5
        )

    def simulate(self, rows, weights, rng):
        """Return the called skills (two columns) and the success probability of each request."""
        with np.errstate(divide="ignore"):
            skill_logits = self.selection_logit[rows] + np.log(weights)
        logits = np.column_stack([skill_logits, np.zeros(len(rows))])
        called = np.argsort(-(logits + rng.gumbel(size=logits.shape)), axis=1)[:, :2]
        called[called == len(self.skills)] = NO_SKILL
        is_easy = self.difficulty[rows] + rng.normal(0, 0.8, len(rows)) < 0.5
        called[(called[:, 0] == NO_SKILL) | is_easy, 1] = NO_SKILL
        effects = np.take_along_axis(self.effect[rows], called, 1) * (called != NO_SKILL)
        total = effects.clip(min=0).max(axis=1) + effects.clip(max=0).sum(axis=1)
        return called, sigmoid(self.base_log_odds[self.topic[rows]] - self.difficulty[rows] + total)

    def get_weights(self, decisions):
        weights = np.ones(len(self.skills))
        for decision in decisions:
            weight_by_action = {"keep": 1, "downweight": decision.get("weight", 0.5)}
            weights[self.index[decision["skill"]]] = weight_by_action.get(decision["action"], 0)
        return weights

    def compute_success_rates(self, decisions):
        rows = np.tile(np.flatnonzero(self.is_evaluation), 40)
        _, probability = self.simulate(rows, self.get_weights(decisions), np.random.default_rng(0))
        return np.bincount(self.topic[rows], probability) / np.bincount(self.topic[rows])

    def get_oracle_decisions(self):
        """Remove harmful skills, and inert ones that compete with a helpful one."""
        helped_topics = {skill.topic for skill in self.skills if skill.effect > 0}
        return [
            {"skill": skill.name, "action": "remove"}
            for skill in self.skills
            if skill.effect < 0 or (skill.effect == 0 and skill.topic in helped_topics)
        ]

    def count_outcomes(self, decisions):
        weights = self.get_weights(decisions)
        is_useful = np.array([skill.effect > 0 for skill in self.skills])
        return {
            "useful_skills": int(is_useful.sum()),
            "useful_skills_removed": int(np.sum(is_useful & (weights == 0))),
            "useful_skills_lost": int(np.sum(is_useful & (weights < LOST_WEIGHT))),
            "skills_left": int(np.count_nonzero(weights)),
        }

    def render_skill(self, skill):
        return format_skill(skill.name, skill.description, skill.description)

    def create_records(self, rows, weights, rng):
        called, probability = self.simulate(rows, weights, rng)
        succeeded = rng.random(len(rows)) < probability
        return [
            {
                "query": self.requests[row],
                "steps": [
                    {"skill": self.skills[index].name, "status": "success"}
                    for index in indexes
                    if index != NO_SKILL
                ],
                "task_success": bool(success),
            }
            for row, indexes, success in zip(rows, called.tolist(), succeeded, strict=True)
        ]

    def _shuffle_logged_rows(self):
        """Return the loggable requests in log order, and the generator that shuffled them."""
        rng = np.random.default_rng([self.config.seed, 1])
        return rng.permutation(np.flatnonzero(~self.is_evaluation)), rng

    def generate_logs(self, run_count):
        rows, rng = self._shuffle_logged_rows()
        if run_count > len(rows):
            raise ValueError(f"runs={run_count} exceeds the {len(rows)} requests; raise topics")
        records = self.create_records(rows[:run_count], np.ones(len(self.skills)), rng)
        for index, record in enumerate(records):
            outcome = record["task_success"] != (rng.random() < self.config.label_noise)
            record["task_success"] = outcome if rng.random() < self.config.label_rate else None
            record["timestamp"] = (LOG_START + timedelta(days=60 * index / run_count)).isoformat()
        return records

    def list_tasks(self):
        rows, _ = self._shuffle_logged_rows()
        return [{"task_id": f"request-{row}", "query": self.requests[row]} for row in rows[:1000]]

    def __call__(self, request):
        weights = np.zeros(len(self.skills))
        for skill in request["skills"]:
            weights[self.index[skill["name"]]] = skill.get("weight", 1)
        rows = np.array([self._row_by_request[request["task"]["query"]]])
        return self.create_records(rows, weights, self._runner_rng)[0]
