"""The runtime, which calls a library's skills and logs every call."""

import hmac
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from random import SystemRandom
from typing import Any, Literal, Self

from msgspec import to_builtins

from skillwinnow.core.errors import InputError
from skillwinnow.core.paths import get_data_directory, get_library_state_directory
from skillwinnow.library import Library
from skillwinnow.runs.record import Amendment, Feedback, Run
from skillwinnow.runtime.active_run import ActiveRun, validate_score
from skillwinnow.runtime.encryption import load_key
from skillwinnow.runtime.execution.executor import Executor
from skillwinnow.runtime.functions import FunctionSkill
from skillwinnow.runtime.outputs import OutputStore
from skillwinnow.runtime.result import Result
from skillwinnow.runtime.run_log import RunLog, generate_id, get_timestamp

LibraryLike = Library | Path | str


class Runtime:
    """Calls skills in warm workers, and logs each call. Threads and tasks can share one.

    Args:
        library: The library or its path. It is optional if `skills` is given.
        skills: `@skill` functions, which take precedence over the library's skills.
        model: The language model for `Context.ask`; by default `model` in skillwinnow.toml.
        folder: The directory for logs, outputs, chain recordings and skill data; by default the
            library's directory under SKILLWINNOW_HOME.

    Raises:
        InputError: The library, its settings or a function is invalid.
    """

    def __init__(
        self,
        library: LibraryLike | None = None,
        skills: Iterable[Callable[..., Any]] = (),
        *,
        model: Any = None,
        state_directory: Path | None = None,
    ):
        if not isinstance(library, Library):
            library = Library.open(library or get_data_directory("functions"))
        self.state_directory = state_directory or get_library_state_directory(library.path)
        for name in ("logs", "outputs", "chains", "data"):
            (self.state_directory / name).mkdir(mode=0o700, parents=True, exist_ok=True)
        functions = [
            skill if isinstance(skill, FunctionSkill) else FunctionSkill(skill) for skill in skills
        ]
        self._function_specs = [function.build_spec() for function in functions]
        names = [spec.name for spec in self._function_specs]
        self._functions = dict(zip(names, functions, strict=True))
        if len(self._functions) < len(names):
            raise InputError(f"function names must be unique, got {', '.join(sorted(names))}")
        self._model = model
        self._log = RunLog(self.state_directory / "logs")
        self._close_pool: Callable[[], None] = lambda: None
        weakref.finalize(self, self._log.close)
        self.reload(library)

    @property
    def library(self) -> Library:
        """The library being served, including the functions."""
        return self.executor.library

    @property
    def outputs(self) -> OutputStore:
        """The stored outputs."""
        return self.executor.outputs

    def reload(self, library: Library) -> None:
        """Serve a newly opened `library`. Calls in progress finish with the previous code."""
        if self._functions:
            unshadowed = [spec for spec in library if spec.name not in self._functions]
            library = library.replace(skills=[*unshadowed, *self._function_specs])
        model = self._model or library.config.model
        self.executor = Executor(library, self._functions, model, self.state_directory)
        self._close_pool()
        self._close_pool = weakref.finalize(self, self.executor.pool.close)
        self._withholding_candidates: list[str] | None = None

    def call(self, name: str, payload: Mapping[str, Any] | None = None) -> Result:
        """Call a skill, and log the call as its own run with no offered skills.

        Args:
            name: A skill's name or alias, optionally followed by `@` and a version range.
            payload: The skill's input.

        Returns:
            The result. A failure is reported in it, and is not raised.
        """
        return self._start_bare_run().call(name, payload)

    async def acall(self, name: str, payload: Mapping[str, Any] | None = None) -> Result:
        """Call a skill asynchronously. See `call`."""
        return await self._start_bare_run().acall(name, payload)

    def start(
        self,
        query: str | None = None,
        *,
        offer: Iterable[str] | None = None,
        task_id: str | None = None,
        task_type: str | None = None,
        model: str | None = None,
        withhold: bool = True,
        run_id: str | None = None,
    ) -> ActiveRun:
        """Start a run, which groups the calls for one request.

        Args:
            query: The request. Secrets in it are masked in the log.
            offer: The skills that the agent can choose from; all by default.
            task_id: Identifies the task across repeated attempts.
            task_type: The category of the task.
            model: The name of the agent's model.
            withhold: Whether to apply the configured random withholding. Pass False if the skill
                is already chosen.
            run_id: A unique id for the run; by default a random one.

        Returns:
            The run, which is already logged.
        """
        from skillwinnow.runs.redaction import redact_record

        query = query and query.encode(errors="replace").decode()
        record = Run(
            [],
            run_id or generate_id(),
            task_id,
            task_type,
            get_timestamp(),
            query=query,
            model=model,
        )
        redact_record(record, max_length=None)
        if record.task_id and not task_id:
            # Logs get shared, and an unkeyed hash of the request would confirm a guessed password.
            digest = hmac.digest(load_key("digest"), record.task_id.encode(), "sha256")
            record.task_id = digest[:8].hex()
        withheld = self._sample_withheld_skills(record) if withhold else frozenset()
        run = ActiveRun(record, self._get_executor, self._log, withheld)
        run.offer([spec.name for spec in self.library] if offer is None else offer)
        return run

    def observe(self, result: Result) -> dict[str, Any]:
        """Return the view of `result` for a model, and store a large or summarized output.

        Returns:
            `status`, with `error`, or `output`, or `summary`, `output_id` and `pages`.
        """
        if result.error:
            return {"status": result.status, "error": to_builtins(result.error)}
        return {"status": result.status, **self.outputs.abridge(result.output, result.summary)}

    def feedback(
        self,
        run_id: str,
        *,
        success: bool | None = None,
        score: float | None = None,
        rating: Literal["good", "bad"] | None = None,
        should_have_been: str | None = None,
        comment: str | None = None,
    ) -> Amendment:
        """Attach an outcome or user feedback to a logged or ingested run.

        Args:
            run_id: The run.
            success: Whether the task succeeded.
            score: A graded outcome from 0 to 1.
            rating: The user's rating.
            should_have_been: The skill that was correct for the request.
            comment: The user's comment. Secrets in it are masked.

        Returns:
            The record that was appended to the log.

        Raises:
            InputError: No value is given, a value is invalid, or the run is unknown.
        """
        from skillwinnow.runs.secrets import mask_secrets

        if rating not in (None, "good", "bad"):
            raise InputError(f"rating must be good or bad, got {rating!r}")
        if should_have_been is not None:
            should_have_been = self.library.find(should_have_been).name
        feedback = Feedback(rating, should_have_been, mask_secrets(comment) if comment else None)
        amendment = Amendment(run_id, success, validate_score(score))
        amendment.feedback = None if feedback == Feedback() else feedback
        if amendment == Amendment(run_id):
            raise InputError("give an outcome, a score, a rating, the correct skill or a comment")
        if not self._is_known_run(run_id):
            raise InputError(f"no run {run_id!r} is logged for {self.library.path}")
        self._log.write(amendment)
        return amendment

    def close(self) -> None:
        """Stop the workers and close the log."""
        self._close_pool()
        self._log.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _get_executor(self) -> Executor:
        return self.executor

    def _start_bare_run(self) -> ActiveRun:
        record = Run([], generate_id(), timestamp=get_timestamp())
        return ActiveRun(record, self._get_executor, self._log, frozenset())

    def _is_known_run(self, run_id: str) -> bool:
        if self._log.is_logged_today(run_id):
            return True
        from skillwinnow.runs import read_runs
        from skillwinnow.runs.keys import compute_id_key

        return compute_id_key(run_id) in read_runs(library=self.library).run_key

    def _sample_withheld_skills(self, record: Run) -> frozenset[str]:
        """In a random fraction of runs, withhold each candidate by an independent draw."""
        settings = self.executor.settings
        if not settings.withhold_share:
            return frozenset()
        record.withheld = []
        record.withhold_probability = round(settings.withhold_share * settings.withhold_chance, 9)
        rng = SystemRandom()  # the caller may have seeded the global generator
        if rng.random() >= settings.withhold_share:
            return frozenset()
        if self._withholding_candidates is None:
            library = self.library
            protected = set(library.pinned).union(
                *(library.get_required_skills(spec.name) for spec in library)
            )
            names = settings.withhold_only or [spec.name for spec in library]
            self._withholding_candidates = [name for name in names if name not in protected]
        return frozenset(
            name for name in self._withholding_candidates if rng.random() < settings.withhold_chance
        )


def run(
    library: LibraryLike,
    name: str,
    payload: Mapping[str, Any] | None = None,
    query: str | None = None,
) -> Result:
    """Call one skill once. For many calls use a `Runtime`, which keeps its workers warm.

    Args:
        library: The library or its path.
        name: A skill's name or alias, optionally followed by `@` and a version range.
        payload: The skill's input.
        query: The request to log with the call.

    Returns:
        The result. A failure is reported in it, and is not raised.
    """
    with Runtime(library) as runtime:
        if query:
            return runtime.start(query, withhold=False).call(name, payload)
        return runtime.call(name, payload)
