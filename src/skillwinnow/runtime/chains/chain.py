"""Define, run, resume and replay a chain of skill calls."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import Struct

from skillwinnow.core.errors import InputError
from skillwinnow.library.files import read_yaml
from skillwinnow.models.llm import run_blocking
from skillwinnow.runtime.chains.recording import ChainRecording
from skillwinnow.runtime.chains.scheduler import ChainScheduler
from skillwinnow.runtime.chains.steps import ChainResult, ChainStep
from skillwinnow.runtime.chains.validation import compile_input_schema, find_chain_errors
from skillwinnow.runtime.execution import protocol
from skillwinnow.runtime.result import CallError
from skillwinnow.runtime.runtime import Runtime


class Chain(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """A graph of skill calls, whose inputs reference the chain's input and earlier outputs.

    Attributes:
        name: Logged as the task type.
        description: For readers of the chain.
        input_schema: A JSON Schema for the chain's input, or its short form.
        steps: The steps. Each can reference only earlier ones.
        output: A template for the chain's output; by default the last step's output.
    """

    name: str | None = None
    description: str = ""
    input_schema: dict[str, Any] | None = None
    steps: list[ChainStep] = []
    output: Any = None

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a chain from a YAML or JSON file.

        Raises:
            InputError: The file is unreadable, or does not have the structure of a chain.
        """
        try:
            return msgspec.convert(read_yaml(path), cls)
        except msgspec.ValidationError as error:
            raise InputError(f"not a chain: {error}", path) from None

    def step(
        self,
        id: str,
        skill: str,
        input: Any = None,
        *,
        for_each: Any = None,
        after: Iterable[str] = (),
    ) -> Self:
        """Return a copy of this chain with a step appended.

        Args:
            id: The name by which later steps reference this step's output.
            skill: A skill's name, optionally followed by `@` and a version range.
            input: A template for the skill's input.
            for_each: A list or a reference to one. The skill is called once for each `$item`.
            after: Steps to wait for, besides those that are referenced.
        """
        step = ChainStep(id, skill, {} if input is None else input, for_each, list(after))
        return msgspec.structs.replace(self, steps=[*self.steps, step])

    def check(self, runtime: Runtime) -> list[str]:
        """Return every error that static checking against the skills' schemas finds."""
        return find_chain_errors(self.input_schema, self.steps, self.output, runtime.executor)

    def run(
        self, runtime: Runtime, input: Mapping[str, Any] | None = None, query: str | None = None
    ) -> ChainResult:
        """Run the chain, record it, and log it as one run.

        Args:
            runtime: The runtime that executes the steps.
            input: The chain's input.
            query: The request to log with the run.

        Returns:
            The result. A step's failure is reported in it, and is not raised.

        Raises:
            InputError: The chain or `input` is invalid. Nothing was run.
        """
        return run_blocking(self.arun(runtime, input, query))

    async def arun(
        self, runtime: Runtime, input: Mapping[str, Any] | None = None, query: str | None = None
    ) -> ChainResult:
        """Run the chain asynchronously. See `run`."""
        chain_input = self._validate(runtime, input or {})
        with ChainRecording.create(runtime.state_directory, self, chain_input) as recording:
            return await self._execute(runtime, recording, chain_input, query)

    @classmethod
    def resume(cls, runtime: Runtime, chain_id: str, revised: Self | None = None) -> ChainResult:
        """Continue a recorded chain. A successful call is repeated only if its input changed.

        Args:
            runtime: The runtime that executes the steps.
            chain_id: The recording, from `ChainResult.chain_id`.
            revised: A chain to use instead of the recorded one.

        Raises:
            InputError: The recording is missing or damaged, or the chain is invalid.
            RefusedError: Another process is running the chain.
        """
        with ChainRecording.open(runtime.state_directory, chain_id) as recording:
            chain = revised or msgspec.convert(recording.chain, cls)
            chain_input = chain._validate(runtime, recording.input)
            recording.record_revision(chain)
            return run_blocking(chain._execute(runtime, recording, chain_input))

    @classmethod
    def replay(
        cls, runtime: Runtime, chain_id: str, start: str | None = None, revised: Self | None = None
    ) -> ChainResult:
        """Run a recorded chain again on its recorded input, as a new recording.

        Args:
            runtime: The runtime that executes the steps.
            chain_id: The recording, from `ChainResult.chain_id`.
            start: Repeat only this step and its dependents; all steps by default.
            revised: A chain to use instead of the recorded one.

        Raises:
            InputError: The recording or `start` does not exist, or the chain is invalid.
            RefusedError: Another process is running the chain.
        """
        with ChainRecording.open(runtime.state_directory, chain_id) as source:
            chain = revised or msgspec.convert(source.chain, cls)
        chain_input = chain._validate(runtime, source.input)
        step_ids = {step.id for step in chain.steps}
        if start and start not in step_ids:
            raise InputError(f"unknown step {start!r}; the steps are {', '.join(sorted(step_ids))}")
        repeated_ids = {start} if start else set(step_ids)
        for step in chain.steps:
            if not repeated_ids.isdisjoint(step.prerequisites):
                repeated_ids.add(step.id)
        with ChainRecording.create(runtime.state_directory, chain, chain_input) as recording:
            recording.copy_outputs(source, step_ids - repeated_ids)
            return run_blocking(chain._execute(runtime, recording, chain_input))

    def _validate(self, runtime: Runtime, chain_input: Any) -> Any:
        """Check the chain, and return a validated copy of `chain_input` with defaults applied."""
        if errors := self.check(runtime):
            raise InputError("\n  ".join(["the chain has errors, so nothing was run:", *errors]))
        try:
            copy = msgspec.json.decode(protocol.encode_value(chain_input))
            return compile_input_schema(self.input_schema).validate_input(copy, "the chain")
        except CallError as error:
            raise InputError(str(error.failure)) from None
        except protocol.ENCODING_ERRORS as error:
            raise InputError(f"invalid input: {error}") from None

    async def _execute(
        self,
        runtime: Runtime,
        recording: ChainRecording,
        chain_input: Any,
        query: str | None = None,
    ) -> ChainResult:
        # No offer is logged: a fixed chain does not choose among skills.
        run = runtime.start(query, offer=(), task_type=self.name, withhold=False)
        scheduler = ChainScheduler(run, recording, runtime.executor.settings.chain_workers)
        return await scheduler.run_steps(self.steps, chain_input, self.output)
