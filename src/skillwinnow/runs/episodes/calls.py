"""Reduce an episode's call records to the calls that were executed, each once."""

from msgspec import structs

from skillwinnow.library.names import split_namespace
from skillwinnow.runs.episodes.episode import SPAN_ID_SEPARATOR, Call, Episode
from skillwinnow.runs.episodes.merging import rank_completeness


def select_calls(episode: Episode) -> tuple[list[Call], list[Call]]:
    """Return the executed calls in order, and those that were refused or only requested."""
    calls = episode.calls
    if all(call.order is not None for call in calls if call.tool or call.use_kind == "load"):
        calls = sorted(calls, key=lambda call: call.order or 0)
    unconfirmed_calls: list[Call] = []
    if not episode.is_hosted:
        calls, unconfirmed_calls = _resolve_requests(calls, episode)
        calls = _merge_concurrent_copies(_merge_nested_spans(calls))
    refused_calls = [call for call in calls if call.refused]
    return [call for call in calls if not call.refused], refused_calls + unconfirmed_calls


def _resolve_requests(calls: list[Call], episode: Episode) -> tuple[list[Call], list[Call]]:
    """Partition `calls` into those that count and the model's requests that may not have run.

    A request is redundant if its tool has spans. Otherwise it counts if its result was logged, or
    if the trace has no tool spans at all.
    """
    spans = [call for call in calls if call.tool and call.use_kind != "asked"]
    traced_tools = {_get_bare_name(call.tool) for call in spans}
    traced_ids = {_get_model_call_id(call) for call in spans}
    # Format 1 stored a request under the model's id alone. A later reading supersedes it.
    is_reread = any(call.use_kind == "asked" and SPAN_ID_SEPARATOR in call.id for call in calls)
    counted_calls, unconfirmed_calls = [], []
    for call in calls:
        if call.use_kind != "asked":
            counted_calls.append(call)
        elif (
            _get_bare_name(call.tool) in traced_tools
            or _get_model_call_id(call) in traced_ids
            or (is_reread and SPAN_ID_SEPARATOR not in call.id)
        ):
            continue
        elif result := episode.results.get(_get_model_call_id(call)):
            status = "failure" if result == "failure" else call.status
            counted_calls.append(structs.replace(call, status=status, refused=result == "refused"))
        elif spans:
            unconfirmed_calls.append(call)
        else:
            counted_calls.append(call)
    return counted_calls, unconfirmed_calls


def _merge_nested_spans(calls: list[Call]) -> list[Call]:
    """Merge a span into a parent span of the same call, such as an MCP server's into a client's."""
    calls_by_span = {call.id.rpartition(SPAN_ID_SEPARATOR)[2]: call for call in calls}
    outermost_ids: dict[str, str] = {}
    merged_calls: dict[str, Call] = {}
    for call in calls:
        outer, visited_ids = call, {call.id}
        while (
            outer.id not in outermost_ids
            and (parent := calls_by_span.get(outer.parent_span_id))
            and parent.id not in visited_ids
            and _is_same_call(outer, parent)
        ):
            outer = parent
            visited_ids.add(outer.id)
        outermost_id = outermost_ids.get(outer.id, outer.id)
        outermost_ids |= dict.fromkeys(visited_ids, outermost_id)
        kept = merged_calls.get(outermost_id, outer)
        merged_calls[outermost_id] = max(kept, call, key=rank_completeness)
    return list(merged_calls.values())


def _is_same_call(child: Call, parent: Call) -> bool:
    have_model_ids = SPAN_ID_SEPARATOR in child.id and SPAN_ID_SEPARATOR in parent.id
    if have_model_ids and _get_model_call_id(child) != _get_model_call_id(parent):
        return False
    return bool(child.tool) and _get_bare_name(child.tool) == _get_bare_name(parent.tool)


def _merge_concurrent_copies(calls: list[Call]) -> list[Call]:
    """Merge the spans of two instrumentations. Models reuse ids, so times must overlap too."""
    unique_calls: list[Call] = []
    index_by_id: dict[str, int] = {}
    for call in calls:
        if SPAN_ID_SEPARATOR in call.id and call.tool and call.use_kind != "asked":
            index = index_by_id.get(_get_model_call_id(call))
            if index is not None and _are_concurrent(unique_calls[index], call):
                unique_calls[index] = max(unique_calls[index], call, key=rank_completeness)
                continue
            index_by_id[_get_model_call_id(call)] = len(unique_calls)
        unique_calls.append(call)
    return unique_calls


def _are_concurrent(first: Call, second: Call) -> bool:
    delay_ms = ((second.order or 0) - (first.order or 0)) * 1000
    return first.tool == second.tool and (delay_ms <= 0 or delay_ms < (first.duration_ms or 0))


def _get_model_call_id(call: Call) -> str:
    return call.id.partition(SPAN_ID_SEPARATOR)[0]


def _get_bare_name(tool: str) -> str:
    return split_namespace(tool)[1]
