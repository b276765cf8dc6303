"""Binary OTLP: one export request, or the Collector's file of length-prefixed requests."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from skillwinnow.core.errors import InputError
from skillwinnow.runs.episodes.episode import Episode
from skillwinnow.runs.readers.context import ReadContext
from skillwinnow.runs.readers.interface import LogFormat
from skillwinnow.runs.readers.traces.conversion import convert_span
from skillwinnow.runs.readers.traces.otlp import iterate_spans
from skillwinnow.runs.sources.files import read_blocks
from skillwinnow.runs.sources.source import LogSource

_PREFIX_BYTES = 4  # a big-endian length
_MAX_REQUEST_BYTES = 128 << 20
# An optional length prefix, then field 1 with its length, which starts with field 1 or 2.
_REQUEST_START = re.compile(rb"(?:[\x00-\x07]...)?\n[\x80-\xff]{0,4}[\x01-\x7f][\n\x12]", re.DOTALL)
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x12\x1a]")  # text has none


def matches_header(header: bytes) -> bool:
    return bool(_REQUEST_START.match(header) and _CONTROL_BYTE.search(header))


def read_episodes(source: LogSource, context: ReadContext) -> Iterator[Episode]:
    for number, data in enumerate(_iterate_requests(source), 1):
        source.record_count += 1
        request = _decode_request(data)
        if request is None:
            source.skipped.append(f"{source.path}: request {number}: invalid OTLP protobuf")
            continue
        for span in iterate_spans(request):
            for field in ("trace_id", "id", "parent_id", "linked_trace_id"):
                setattr(span, field, base64.b64decode(getattr(span, field)).hex())
            yield from convert_span(span, context)


def _iterate_requests(source: LogSource) -> Iterator[bytes]:
    buffer = bytearray()
    for block in read_blocks(source.path):
        buffer += block
        while len(buffer) >= _PREFIX_BYTES and not buffer.startswith(b"\n"):
            end = _PREFIX_BYTES + int.from_bytes(buffer[:_PREFIX_BYTES])
            if end > len(buffer):
                break
            yield bytes(buffer[_PREFIX_BYTES:end])
            del buffer[:end]
        if len(buffer) > _MAX_REQUEST_BYTES:
            message = f"an OTLP request exceeds the limit of {_MAX_REQUEST_BYTES >> 20} MB"
            raise InputError(message, source.path)
    if buffer.startswith(b"\n"):
        yield bytes(buffer)
    elif buffer:
        message = f"{source.path}: the last request is truncated"
        source.skipped.append(message)
        source.truncation_messages.add(message)


def _decode_request(data: bytes) -> dict[str, Any] | None:
    """Return traces or logs in the JSON mapping, in which ids are base64, or None if invalid."""
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        traces = TracesData.FromString(data)
        # Both signals have the same envelope, but a log record has no `trace_id` in field 1.
        scopes = [scope for resource in traces.resource_spans for scope in resource.scope_spans]
        if all(span.trace_id for scope in scopes for span in scope.spans):
            return dict(MessageToDict(traces))
    except DecodeError:
        pass
    try:
        return dict(MessageToDict(LogsData.FromString(data)))
    except DecodeError:
        return None


FORMAT = LogFormat("otlp-protobuf", read_episodes, matches_header=matches_header)
