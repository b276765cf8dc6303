"""Execute one call: validate its input, run a worker under a timeout, retry, and record steps."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, partial
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from msgspec import json
from msgspec.structs import replace

from skillwinnow.core.config import RuntimeSettings
from skillwinnow.core.errors import InputError, SkillwinnowError
from skillwinnow.library import Library, SkillSpec
from skillwinnow.library.versions import format_skill_version
from skillwinnow.runs.record import Step
from skillwinnow.runtime.authoring import Context, Skill, SkillError
from skillwinnow.runtime.encryption import load_key
from skillwinnow.runtime.execution import protocol
from skillwinnow.runtime.execution.drivers import NO_DESCRIPTOR, Operation
from skillwinnow.runtime.execution.prepared_skill import PreparedSkill
from skillwinnow.runtime.execution.worker_pool import (
    ProcessWorker,
    ThreadWorker,
    Worker,
    WorkerPool,
)
from skillwinnow.runtime.modes import add_mode_to_payload
from skillwinnow.runtime.outputs import OutputStore, summarize_output
from skillwinnow.runtime.result import CallError, Failure, FailureKind, Result
from skillwinnow.runtime.run_log import get_timestamp

_LOAD_TIMEOUT_SECONDS = 10  # added to the skill's timeout, to allow for slow imports
_INITIAL_BACKOFF_SECONDS = 0.1
_MAX_BACKOFF_SECONDS = 5
_MODEL_THREAD_GRACE_SECONDS = 0.01


class Executor:
    """Executes the skills of one library. Deadlines are `time.monotonic` values."""

    def __init__(
        self, library: Library, functions: Mapping[str, Skill], model: Any, state_directory: Path
    ):
        self.library = library
        self.settings: RuntimeSettings = library.config.runtime
        self.outputs = OutputStore(state_directory / "outputs", self.settings)
        self.pool = WorkerPool()
        self._functions = functions
        self._model = model
        self._data_directory = state_directory / "data"
        self._prepared_skills: dict[str, PreparedSkill] = {}

    def prepare_skill(self, name: str) -> PreparedSkill:
        """Return the skill for `name` or `name@range`, or raise `CallError` if it cannot run."""
        if name not in self._prepared_skills:
            spec = self._find_executable(name)
            exact_name = format_skill_version(spec)
            if exact_name not in self._prepared_skills:
                self._prepared_skills[exact_name] = PreparedSkill(spec, self.library, self.settings)
            self._prepared_skills[name] = self._prepared_skills[exact_name]
        return self._prepared_skills[name]

    def load_skill(self, name: str) -> Operation[None]:
        """Import a skill without calling it, or raise `CallError`."""
        skill = self.prepare_skill(name)
        worker = yield from self._start_worker(skill, inf)
        self.pool.release(skill, worker)

    def call_skill(
        self, name: str, payload: Any, steps: list[Step], deadline: float = inf
    ) -> Operation[Result]:
        """Call a skill, and append to `steps` this call and its calls to dependencies."""
        try:
            skill = self.prepare_skill(name)
        except CallError as error:
            return Result(status="failure", error=error.failure, skill=name)
        spec = skill.spec
        start_time = monotonic()
        result = Result(status="failure", skill=spec.name, version=spec.version)
        # The status stays "timeout" if the call is cancelled.
        step = Step(spec.name, "timeout", spec.version, timestamp=get_timestamp())
        steps.append(step)
        try:
            request = self._encode_request(skill, add_mode_to_payload(spec, name, payload), step)
            while True:
                result.attempts += 1
                reply = yield from self._attempt_call(skill, request, steps, deadline)
                if isinstance(reply, protocol.Succeeded):
                    result.status = "success"
                    result.error = None
                    result.output = reply.output
                    result.output_bytes = step.output_bytes = reply.byte_count
                    summary_template = spec.fields.get("output_summary")
                    result.summary = summarize_output(reply.output, summary_template)
                    break
                result.error = reply.failure
                can_retry = reply.failure.retryable and result.attempts <= skill.max_retries
                if not can_retry or monotonic() > deadline:
                    break
                backoff = _INITIAL_BACKOFF_SECONDS * 2 ** (result.attempts - 1)
                yield NO_DESCRIPTOR, min(deadline, monotonic() + min(backoff, _MAX_BACKOFF_SECONDS))
        except CallError as error:
            result.error = error.failure
        finally:
            result.duration_ms = step.duration_ms = int((monotonic() - start_time) * 1e6) / 1000
        if result.error and result.error.kind == "timeout":
            result.status = "timeout"
        step.status = result.status
        return result

    def _find_executable(self, name: str) -> SkillSpec:
        try:
            spec = self.library.find(name)
        except InputError as error:
            raise CallError("unknown_skill", str(error)) from None
        if spec.kind != "package" and spec.name not in self._functions:
            raise CallError("not_executable", f"{spec.name} has no code to run: see {spec.file}")
        return spec

    def _encode_request(self, skill: PreparedSkill, payload: Any, step: Step) -> bytes:
        try:
            data = protocol.encode_value({} if payload is None else payload)
            payload = json.decode(data)
            step.arguments = self.digest_arguments(skill.input_schema.document, payload, data)
            if b"out_" in data:
                payload = self.outputs.expand_references(payload)
            payload = skill.input_schema.validate_input(payload, skill.spec.name)
            return protocol.encode_value(payload) + b"\n"
        except (InputError, *protocol.ENCODING_ERRORS) as error:
            raise CallError("invalid_input", f"invalid input: {error}") from None

    def digest_arguments(self, schema: Mapping[str, Any], payload: Any, data: bytes) -> str:
        """Return the declared argument names in `payload`, and a keyed hash of the values."""
        properties = schema.get("properties", ())
        names = (
            [name for name in properties if name in payload] if isinstance(payload, dict) else []
        )
        hasher = self._hasher.copy()
        hasher.update(data)
        return f"{','.join(names)}#{hasher.hexdigest()}"

    @cached_property
    def _hasher(self) -> hashlib.blake2b:
        """Keyed, so that a reader of the log cannot recover a short value by brute force."""
        return hashlib.blake2b(key=load_key("digest"), digest_size=6)

    def _attempt_call(
        self, skill: PreparedSkill, request: bytes, steps: list[Step], deadline: float
    ) -> Operation[protocol.Succeeded | protocol.Failed]:
        worker = self.pool.acquire(skill) or (yield from self._start_worker(skill, deadline))
        deadline = min(deadline, monotonic() + skill.timeout_seconds)
        try:
            reply = yield from worker.send_request(request, deadline)
            while isinstance(reply, protocol.DependencyRequest | protocol.ModelRequest):
                if isinstance(reply, protocol.DependencyRequest):
                    response = yield from self._call_dependency(skill, reply, steps, deadline)
                else:
                    response = yield from self._call_model(reply.prompt, deadline)
                reply = yield from worker.send_request(protocol.encode_message(response), deadline)
        except BaseException:  # cancelled or interrupted
            worker.stop()
            raise
        assert not isinstance(reply, protocol.Ready)
        if isinstance(reply, protocol.Succeeded):
            self.pool.release(skill, worker)
            errors = skill.output_schema.find_errors(reply.output)
            if not errors:
                return reply
            message = f"the output of {skill.spec.name} does not match its schema"
            failure = Failure("invalid_output", message, details=errors)
        else:
            failure = reply.failure
            if failure.kind in ("error", "invalid_input"):
                self.pool.release(skill, worker)
            else:
                worker.stop()
        if failure.kind == "timeout":
            message = f"{skill.spec.name} was stopped at its timeout of {skill.timeout_seconds:g} s"
            failure = Failure("timeout", message)
        is_repeatable = skill.is_idempotent and failure.kind != "invalid_input"
        return protocol.Failed(replace(failure, retryable=failure.retryable or is_repeatable))

    def _start_worker(self, skill: PreparedSkill, deadline: float) -> Operation[Worker]:
        spec = skill.spec
        has_model = bool(self._model)
        worker: Worker
        try:
            if function := self._functions.get(spec.name):
                worker = ThreadWorker(function.execute, self._data_directory, has_model)
            else:
                worker = ProcessWorker(spec, self._data_directory, has_model)
        except OSError as error:
            raise CallError("crash", f"cannot start a worker process: {error}") from None
        reply = None
        try:
            deadline = min(deadline, monotonic() + skill.timeout_seconds + _LOAD_TIMEOUT_SECONDS)
            reply = yield from worker.send_request(b"", deadline)
        finally:
            if not isinstance(reply, protocol.Ready):
                worker.stop()
        if isinstance(reply, protocol.Failed):
            message = f"{spec.name} did not load: {reply.failure.message}"
            kind: FailureKind = "timeout" if reply.failure.kind == "timeout" else "faulty"
            raise CallError(kind, message, reply.failure.details)
        return worker

    def _call_dependency(
        self,
        caller: PreparedSkill,
        request: protocol.DependencyRequest,
        steps: list[Step],
        deadline: float,
    ) -> Operation[protocol.Message]:
        dependency = caller.dependencies.get(request.skill)
        if dependency is None:
            message = f"{request.skill} is not among the dependencies of {caller.spec.name}"
            return protocol.Failed(Failure("error", message))
        payload = add_mode_to_payload(dependency, request.skill, request.payload)
        result = yield from self.call_skill(
            format_skill_version(dependency), payload, steps, deadline
        )
        if result.error:
            message = f"{request.skill} failed: {result.error.message}"
            return protocol.Failed(replace(result.error, message=message))
        return protocol.Succeeded(result.output)

    def _call_model(self, prompt: str, deadline: float) -> Operation[protocol.Message]:
        """Prompt the model on a separate thread, so that a slow provider cannot delay a timeout."""
        worker = ThreadWorker(partial(_prompt_model, self._model), self._data_directory, True)
        try:
            yield from worker.send_request(b"", deadline)
            return (yield from worker.send_request(json.encode(prompt) + b"\n", deadline))
        finally:
            worker.stop(_MODEL_THREAD_GRACE_SECONDS)


def _prompt_model(model: Any, prompt: str, context: Context) -> Any:
    from skillwinnow.models.llm import prompt_model

    try:
        return prompt_model(model, prompt)
    except SkillwinnowError as error:
        raise SkillError(str(error)) from error
