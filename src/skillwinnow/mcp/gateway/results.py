"""Convert an upstream tool result to the reply of `run_skill`."""

from contextlib import suppress
from typing import Any

from mcp.types import CallToolResult, TextContent
from msgspec import DecodeError, json

from skillwinnow.mcp.tools import ATTACHMENTS_KEY, Reply
from skillwinnow.runtime.outputs import OutputStore


def convert_result(result: CallToolResult, outputs: OutputStore) -> Reply:
    """Return the structured content, or else the text, as `output`. Other content is attached."""
    text = "\n".join(block.text for block in result.content if isinstance(block, TextContent))
    structured = result.structured_content
    if result.is_error:
        reply = build_failure("error", text or "the tool failed without a message")
        if structured is not None:
            reply["error"]["data"] = structured
    elif structured is None:
        reply = {"status": "success", **outputs.abridge(text)}
    else:
        reply = {"status": "success", **outputs.abridge(structured)}
        if text and not _is_serialization(text, structured):
            view = outputs.abridge(text)
            reply["text"] = view.get("output", view)
    reply[ATTACHMENTS_KEY] = [b for b in result.content if not isinstance(b, TextContent)]
    return reply


def build_failure(kind: str, message: str, **fields: Any) -> Reply:
    status = "timeout" if kind == "timeout" else "failure"
    return {"status": status, "error": {"kind": kind, "message": message, **fields}}


def _is_serialization(text: str, structured: Any) -> bool:
    """Return whether `text` only repeats `structured`, or the value that an SDK wrapped in it."""
    candidates = [structured, *(structured.values() if isinstance(structured, dict) else ())]
    if text in candidates:
        return True
    with suppress(DecodeError, RecursionError):
        return json.decode(text) in candidates
    return False
