"""A simulated workflow agent: the request decides which tools a run needs.

Each domain has several intents with similar requests. An intent is a fixed sequence of steps, and
the agent picks one of each step's alternative tools. A skipped step almost always fails the run.
Effects multiply, so nothing is additive or logistic. The confounders: the intents of one domain
differ in difficulty, each needs a tool of its own, and difficult tasks call an optional tool more.
A run's `task_type` is its domain, which is coarser than its intent.
"""

from dataclasses import dataclass

import numpy as np

from .base import Simulator

DOMAINS = {
    "order": "订单", "invoice": "发票", "flight": "航班", "hotel": "酒店",
    "parcel": "包裹", "loan": "贷款", "meeting": "会议", "contract": "合同",
    "server": "服务器", "salary": "工资", "patient": "病人", "course": "课程",
}  # fmt: skip
ACTIONS = {
    "cancel": "取消", "create": "创建", "update": "修改", "export": "导出",
    "approve": "批准", "dispute": "申诉", "archive": "归档", "transfer": "转移",
}  # fmt: skip
DETAILS = {
    "today": "今天", "urgently": "尽快", "again": "再次",
    "before Friday": "周五之前", "for my manager": "给经理", "from last month": "上个月",
    "in Berlin": "柏林", "with a receipt": "附收据", "by email": "通过邮件",
}  # fmt: skip
SKIP_APPEAL = 0.02
TASKS_PER_INTENT = 20
LOST_WEIGHT = 0.25  # A step is lost if no sound tool for it has this weight.


@dataclass(frozen=True)
class WorkflowConfig:
    seed: int = 1
    chinese: bool = False  # The language of the requests.


@dataclass(frozen=True)
class Tool:
    name: str
    appeal: float  # How readily the agent picks it.
    reliability: float  # The factor on the probability of success.


@dataclass(frozen=True)
class Intent:
    domain: str
    action: str
    ease: float
    steps: list[list[int]]  # Each step's alternative tools.
    optional_tool: int


class WorkflowWorld(Simulator):
    config_type = WorkflowConfig
    default_run_count = 4_000

    def __init__(self, **fields):
        self.config = WorkflowConfig(**fields)
        self.skills, self.intents = [], []
        rng = np.random.default_rng(self.config.seed)
        for domain in DOMAINS:
            lookup = self._add_step(f"find_{domain}", rng)
            optional_tool = self._add_tool(f"review_{domain}", 1, rng.choice([1.15, 0.7]))
            for action in rng.choice(list(ACTIONS), 3, replace=False).tolist():
                steps = [lookup, self._add_step(f"{action}_{domain}", rng)]
                ease = rng.uniform(0.35, 0.9)
                self.intents.append(Intent(domain, action, ease, steps, optional_tool))
        self.traffic = rng.dirichlet(np.full(len(self.intents), 1.5))
        self.index = {tool.name: index for index, tool in enumerate(self.skills)}

    def _add_tool(self, name, appeal, reliability):
        self.skills.append(Tool(name.replace("_", "-"), appeal, reliability))
        return len(self.skills) - 1

    def _add_step(self, name, rng):
        step = [self._add_tool(name, 1, 1)]
        if rng.random() < 0.35:
            step.append(
                self._add_tool(f"{name}_legacy", rng.uniform(0.3, 1), rng.uniform(0.3, 0.7))
            )
        if rng.random() < 0.2:
            step.append(self._add_tool(f"{name}_bulk", rng.uniform(0.3, 1), 1))
        return step

    def simulate(self, intent, difficulty, weights, rng):
        """Return each run's tool for each step (-1 for none), and its probability of success."""
        reliability = np.array([*(tool.reliability for tool in self.skills), 1])
        calls, probability = [], intent.ease * (1.2 - 0.4 * difficulty)
        for step in intent.steps:
            appeal = np.append(weights[step] * [self.skills[i].appeal for i in step], SKIP_APPEAL)
            called = rng.choice([*step, -1], len(difficulty), p=appeal / appeal.sum())
            calls.append(called)
            probability = probability * np.where(called < 0, 0.02, reliability[called])
        call_probability = (0.1 + 0.5 * difficulty) * weights[intent.optional_tool]
        calls.append(
            np.where(rng.random(len(difficulty)) < call_probability, intent.optional_tool, -1)
        )
        return np.column_stack(calls), np.minimum(probability * reliability[calls[-1]], 0.98)

    def _write_request(self, intent, rng):
        details, number = rng.choice(list(DETAILS), 2, replace=False), rng.integers(10**6)
        if self.config.chinese:
            suffix = "，".join(DETAILS[detail] for detail in details)
            return f"请帮我{ACTIONS[intent.action]}{DOMAINS[intent.domain]}{number}，{suffix}"
        return f"Please {intent.action} {intent.domain} {number} {' '.join(details)}"

    def _create_records(self, intent, difficulty, weights, rng):
        calls, probability = self.simulate(intent, difficulty, weights, rng)
        for called, success in zip(
            calls.tolist(), rng.random(len(calls)) < probability, strict=True
        ):
            steps = [{"skill": self.skills[index].name} for index in called if index >= 0]
            yield {"steps": steps, "task_success": bool(success)}

    def render_skill(self, skill):
        description = skill.name.replace("-", " ").capitalize()
        return (
            f"---\nname: {skill.name}\ndescription: {description}.\n---\n\nCall {skill.name}().\n"
        )

    def generate_logs(self, run_count):
        rng, weights = np.random.default_rng([self.config.seed, 1]), np.ones(len(self.skills))
        records = [
            record | {"task_type": intent.domain, "query": self._write_request(intent, rng)}
            for intent, count in zip(
                self.intents, rng.multinomial(run_count, self.traffic), strict=True
            )
            for record in self._create_records(intent, rng.random(count), weights, rng)
        ]
        return [records[index] for index in rng.permutation(run_count)]

    def list_tasks(self):
        rng = np.random.default_rng([self.config.seed, 2])
        return [
            {"task_id": f"{index}-{number}", "query": self._write_request(intent, rng)}
            for index, intent in enumerate(self.intents)
            for number in range(TASKS_PER_INTENT)
        ]

    def get_weights(self, decisions):
        weights = np.ones(len(self.skills))
        for decision in decisions:
            default_weight = float(decision["action"] == "keep")
            weights[self.index[decision["skill"]]] = decision.get("weight", default_weight)
        return weights

    def get_oracle_decisions(self):
        return [
            {"skill": tool.name, "action": "remove"} for tool in self.skills if tool.reliability < 1
        ]

    def compute_success_rates(self, decisions):
        difficulty, weights = np.linspace(0, 1, 4000), self.get_weights(decisions)
        runs = (
            self.simulate(intent, difficulty, weights, np.random.default_rng(0))
            for intent in self.intents
        )
        return np.array([probability.mean() for _, probability in runs])

    def count_outcomes(self, decisions):
        weights = self.get_weights(decisions)
        sound_weights = weights * [tool.reliability >= 1 for tool in self.skills]
        steps = {tuple(step) for intent in self.intents for step in intent.steps}
        best_weights = np.array([sound_weights[list(step)].max() for step in steps])
        return {
            "useful_skills_removed": int(np.sum(best_weights == 0)),
            "useful_skills_lost": int(np.sum(best_weights < LOST_WEIGHT)),
            "skills_left": int(np.count_nonzero(weights)),
        }

    def __call__(self, request):
        intent_index, number = map(int, request["task"]["task_id"].split("-"))
        weights = np.zeros(len(self.skills))
        for skill in request["skills"]:
            weights[self.index[skill["name"]]] = skill.get("weight", 1)
        rng = np.random.default_rng([request.get("seed", 0), *np.rint(100 * weights).astype(int)])
        difficulty = np.array([number / TASKS_PER_INTENT])
        return next(self._create_records(self.intents[intent_index], difficulty, weights, rng))
