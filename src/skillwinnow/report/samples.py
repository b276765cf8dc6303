"""A logged run as an explanation shows it: identifiable, but without its request by default."""

from msgspec import Struct

from skillwinnow.report.sections import truncate_text
from skillwinnow.runs import Run, mask_secrets
from skillwinnow.runs.secrets import mask_name

MAX_REQUEST_LENGTH = 300


class RunSample(Struct, omit_defaults=True):
    id: str  # the run id, else the task id, else ""
    time: str
    task_type: str
    steps: list[str]
    outcome: float | None
    request: str | None = None  # only with `quote`


def build_run_sample(run: Run, quote: bool) -> RunSample:
    # Some logs use the request as the task id, which must not be shown.
    is_task_id_safe = run.task_id != run.query and len((run.task_id or "").split()) == 1
    task_id = run.task_id if is_task_id_safe else None
    request = None
    if quote and run.query:
        request = truncate_text(mask_secrets(run.query), MAX_REQUEST_LENGTH)
    return RunSample(
        id=mask_name(run.run_id or task_id or ""),
        time=run.timestamp or "",
        task_type=mask_name(run.task_type or ""),
        steps=[
            step.skill if step.status == "success" else f"{step.skill} ({step.status})"
            for step in run.steps
        ],
        outcome=run.outcome,
        request=request,
    )
