"""The built-in agent loop, and its adapter as a runner for trials."""

from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Self

from msgspec import Struct, to_builtins

from skillwinnow.core.errors import InputError, SkillwinnowError
from skillwinnow.models.llm import (
    LanguageModel,
    create_agent,
    run_blocking,
    translate_provider_errors,
)
from skillwinnow.runs import Run, Runs, from_records
from skillwinnow.runtime.agent.rollout import Grader, Rollout, contains_expected_text
from skillwinnow.runtime.agent.toolset import SkillToolset
from skillwinnow.runtime.runtime import LibraryLike, Runtime

AnswerStatus = Literal["answered", "step_limit", "token_limit"]


class Answer(Struct, frozen=True):
    """The result of one request to an `Agent`.

    Attributes:
        status: `answered`, or the limit that ended the run.
        text: The model's answer, or None at a limit.
        turns: The number of requests to the model.
        input_tokens: The total that the model read.
        output_tokens: The total that the model wrote.
        run: The logged run. Pass its `run_id` to `Runtime.feedback` once the outcome is known.
    """

    status: AnswerStatus
    text: str | None
    turns: int
    input_tokens: int
    output_tokens: int
    run: Run


class Agent:
    """Answers requests with a library's skills, on any model that pydantic-ai supports.

    Args:
        library: A runtime, or a library or its path.
        model: `provider:name` or a pydantic-ai model; by default `model` in skillwinnow.toml.
        instructions: The system prompt.
        max_steps: The maximum number of model turns per request.
        max_tokens: The maximum of input plus output tokens per request.
        top: The number of skills offered at first, and by each search.
        runs: The runs that routing learns from; by default the library's logs.

    Raises:
        InputError: No model is configured, or a limit is below 1.
    """

    def __init__(
        self,
        library: LibraryLike | Runtime,
        model: LanguageModel = None,
        *,
        instructions: str | None = None,
        max_steps: int = 12,
        max_tokens: int = 200_000,
        top: int = 5,
        runs: Runs | None = None,
    ):
        if min(max_steps, max_tokens, top) < 1:
            raise InputError("max_steps, max_tokens and top must each be at least 1")
        self.runtime = library if isinstance(library, Runtime) else Runtime(library, model=model)
        model = model or self.runtime.library.config.model
        self._model_name = getattr(model, "model_name", model)
        self._agent = create_agent(model, instructions=instructions, retries=3)
        self._toolset = SkillToolset(self.runtime, top=top, runs=runs)
        self._max_steps = max_steps
        self._max_tokens = max_tokens

    def run(self, request: str, **labels: Any) -> Answer:
        """Answer one request, and log it as a run.

        Args:
            request: The user's request.
            **labels: Keyword arguments of `Runtime.start`, such as `task_id` and `task_type`.

        Returns:
            The answer. A run that reaches a limit is logged as failed.

        Raises:
            InputError: `request` is empty.
            ModelError: The model's provider failed.
        """
        return run_blocking(self.arun(request, **labels))

    async def arun(self, request: str, **labels: Any) -> Answer:
        """Answer one request asynchronously. See `run`."""
        from pydantic_ai import RunUsage, UsageLimitExceeded, UsageLimits

        if not request.strip():
            raise InputError("the request is empty")
        toolset = self._toolset.start(request, model=self._model_name, **labels)
        limits = UsageLimits(request_limit=self._max_steps, total_tokens_limit=self._max_tokens)
        usage = RunUsage()
        status: AnswerStatus = "answered"
        text = None
        with toolset.run as run, translate_provider_errors(self._model_name):
            try:
                result = await self._agent.run(
                    request, toolsets=[toolset], usage_limits=limits, usage=usage
                )
                text = result.output
            except UsageLimitExceeded:
                status = "token_limit" if usage.total_tokens > self._max_tokens else "step_limit"
                run.finish(success=False)
        return Answer(
            status, text, usage.requests, usage.input_tokens, usage.output_tokens, run.record
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runtime.close()


class AgentRunner:
    """The agent loop as a runner for `trial` and `verify`. Rollouts are not logged to the library.

    Args:
        model: As for `Agent`.
        judge: Takes the task and the answer, and returns a success flag or a score from 0 to 1.
        skills: `@skill` functions to add to the library.
        **options: Other keyword arguments of `Agent`.
    """

    applies_weights = True  # the router applies them, so `verify` skips its check for that

    def __init__(
        self,
        model: LanguageModel = None,
        judge: Grader = contains_expected_text,
        skills: Iterable[Callable[..., Any]] = (),
        **options: Any,
    ):
        self._model = model
        self._grader = judge
        self._skills = list(skills)
        self._options = options

    def __call__(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return the run record of one rollout, or `{"error": message}`."""
        try:
            return dict(to_builtins(self._run_rollout(request)))
        except SkillwinnowError as error:
            return {"error": str(error)}

    def _run_rollout(self, request: dict[str, Any]) -> Run:
        rollout = Rollout(request, self._grader)
        with TemporaryDirectory() as directory:
            runtime = Runtime(
                rollout.library, self._skills, model=self._model, state_directory=Path(directory)
            )
            with Agent(runtime, self._model, runs=from_records([]), **self._options) as agent:
                answer = agent.run(rollout.get_query(), withhold=False, **rollout.labels)
        return rollout.grade_run(answer.run, answer.text)
