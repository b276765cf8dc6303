"""Run a chain's steps concurrently, each as soon as its prerequisites have succeeded."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from skillwinnow.runtime.active_run import ActiveRun
from skillwinnow.runtime.chains.recording import ChainRecording, compute_call_keys
from skillwinnow.runtime.chains.steps import ChainResult, ChainStep, StepResult
from skillwinnow.runtime.references import render_template
from skillwinnow.runtime.result import Failure

_MAX_ITEM_ERRORS = 20


class ChainScheduler:
    """One execution of a chain. Calls that succeeded in `recording` are not repeated."""

    def __init__(self, run: ActiveRun, recording: ChainRecording, max_concurrent_calls: int):
        self._run = run
        self._recording = recording
        self._semaphore = asyncio.Semaphore(max_concurrent_calls)
        self._tasks: dict[str, asyncio.Task[StepResult]] = {}
        self._values: dict[str, Any] = {}  # the targets of references

    async def run_steps(
        self, steps: Sequence[ChainStep], chain_input: Any, output_template: Any
    ) -> ChainResult:
        """Run validated `steps`, and render `output_template` or else take the last output."""
        self._values["input"] = chain_input
        with self._run:
            for step in steps:
                self._tasks[step.id] = asyncio.create_task(self._run_step(step))
            step_results = await asyncio.gather(*self._tasks.values())
        result = ChainResult(
            status="success",
            chain_id=self._recording.id,
            run_id=self._run.id,
            steps=dict(zip(self._tasks, step_results, strict=True)),
        )
        for step_id, step_result in result.steps.items():
            if step_result.error and step_result.status != "skipped":
                return replace(
                    result, status=step_result.status, error=step_result.error, failed_step=step_id
                )
        if output_template is None:
            return replace(result, output=step_results[-1].output)
        try:
            return replace(result, output=render_template(output_template, self._values))
        except LookupError as error:
            return replace(result, status="failure", error=Failure("invalid_output", str(error)))

    async def _run_step(self, step: ChainStep) -> StepResult:
        for step_id in step.prerequisites & self._tasks.keys():
            if (await self._tasks[step_id]).status != "success":
                return StepResult("skipped")
        try:
            payloads = self._render_payloads(step)
        except LookupError as error:
            return StepResult("failure", error=Failure("invalid_input", str(error)))
        keys = compute_call_keys(step.id, step.skill, payloads)
        calls = [
            self._call_skill(step.skill, key, payload)
            for key, payload in zip(keys, payloads, strict=True)
        ]
        results = await asyncio.gather(*calls)
        result = results[0] if step.for_each is None else _combine_item_results(results)
        if result.status == "success":
            self._values[step.id] = result.output
        return result

    def _render_payloads(self, step: ChainStep) -> list[Any]:
        if step.for_each is None:
            return [render_template(step.input, self._values)]
        items = render_template(step.for_each, self._values)
        if not isinstance(items, list):
            raise LookupError(f"{step.for_each} is not a list")
        return [render_template(step.input, self._values | {"item": item}) for item in items]

    async def _call_skill(self, skill: str, key: str, payload: Any) -> StepResult:
        if key in self._recording.outputs:
            return StepResult("success", self._recording.outputs[key], reused=1)
        async with self._semaphore:
            self._recording.record_call_start(key)
            result = await self._run.acall(skill, payload)
            self._recording.record_call_result(key, result)
        return StepResult(result.status, result.output, result.error)


def _combine_item_results(results: list[StepResult]) -> StepResult:
    reused_count = sum(result.reused for result in results)
    errors = {index: result.error for index, result in enumerate(results) if result.error}
    if not errors:
        return StepResult("success", [result.output for result in results], reused=reused_count)
    first_index = min(errors)
    details = [f"item {index}: {error}" for index, error in errors.items()]
    error = replace(
        errors[first_index],
        message=f"{len(errors)} of {len(results)} items failed",
        details=details[:_MAX_ITEM_ERRORS],
    )
    return StepResult(results[first_index].status, error=error, reused=reused_count)
