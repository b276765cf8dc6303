"""The span attributes in which each instrumentation convention records a field.

The conventions are OpenTelemetry GenAI and MCP, OpenInference, OpenLLMetry, Langfuse, LangSmith,
MLflow, Google ADK and the AI SDK. Within a tuple, earlier attributes have precedence.
"""

from enum import Enum, auto
from typing import Any

from skillwinnow.runs.readers.traces.span import Span

OPERATION = (
    *("gen_ai.operation.name", "openinference.span.kind", "langfuse.observation.type"),
    *("mlflow.spanType", "langsmith.span.kind", "traceloop.span.kind", "llm.request.type"),
    "ai.operationId",
)
SESSION_ID = ("gen_ai.conversation.id", "session.id", "langfuse.session.id")
METADATA_SESSION_ID = ("session_id", "thread_id", "conversation_id")
MODEL = (
    *("gen_ai.request.model", "gen_ai.response.model", "llm.model_name", "mlflow.llm.model"),
    *("langfuse.observation.model.name", "ai.model.id"),
)
INPUT = (
    *("input.value", "langfuse.observation.input", "langfuse.trace.input", "mlflow.spanInputs"),
    "traceloop.entity.input",
)
OUTPUT = (
    *("output.value", "langfuse.observation.output", "mlflow.spanOutputs"),
    "traceloop.entity.output",
)
INPUT_MESSAGES = (
    *("gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt", "ai.prompt.messages"),
    *("gcp.vertex.agent.llm_request", "ai.prompt"),
)
OUTPUT_MESSAGES = (
    *("gen_ai.output.messages", "llm.output_messages", "gen_ai.completion"),
    "gcp.vertex.agent.llm_response",
)
TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
TOOL_CALL_ID = (
    *("gen_ai.tool.call.id", "gen_ai.tool.call_id", "tool.id", "tool_call_id", "ai.toolCall.id"),
)
TOOL_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "gcp.vertex.agent.tool_call_args", "ai.toolCall.args"),
    *("tool_arguments", *INPUT),
)
TOOL_RESULT = (
    *("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "ai.toolCall.result"),
    *("tool_response", *OUTPUT, "gen_ai.output.messages"),
)
TOOL_DEFINITIONS = (
    *("gen_ai.tool.definitions", "llm.tools", "mlflow.chat.tools", "llm.request.functions"),
    "ai.prompt.tools",
)
# Objects that may list the tools under "tools".
REQUEST_PARAMETERS = ("llm.invocation_parameters", "invocation_params")
TOTAL_TOKENS = (
    *("llm.token_count.total", "gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    *("mlflow.chat.tokenUsage", "langfuse.observation.usage_details"),
)
INPUT_TOKENS = ("gen_ai.usage.input_tokens", "llm.token_count.prompt", "gen_ai.usage.prompt_tokens")
OUTPUT_TOKENS = (
    *("gen_ai.usage.output_tokens", "llm.token_count.completion"),
    "gen_ai.usage.completion_tokens",
)
COST = (
    *("llm.cost.total", "gen_ai.usage.cost", "operation.cost", "mlflow.llm.cost"),
    "langfuse.observation.cost_details",
)
# Before version 1.37 of the GenAI conventions, each message is an event.
MESSAGE_EVENT_ROLES = {
    "gen_ai.system.message": "system",
    "gen_ai.user.message": "user",
    "gen_ai.tool.message": "tool",
}
CHOICE_EVENT = "gen_ai.choice"

_MODEL_KEY_PREFIXES = (*INPUT_MESSAGES, *OUTPUT_MESSAGES, "gen_ai.request.model")
_TOOL_OPERATIONS = {"execute_tool", "tool", "tool_call", "ai.toolcall"}
_MODEL_OPERATIONS = {
    *("chat", "llm", "chat_model", "generation", "generate_content", "text_completion"),
    *("completion", "llm_call", "ai.generatetext.dogenerate", "ai.streamtext.dostream"),
}


class SpanKind(Enum):
    TOOL = auto()
    MODEL = auto()
    EVALUATOR = auto()
    AGENT = auto()  # any other span of an agent framework
    OTHER = auto()  # no convention applies, as in an application's own span


def get_event_body(span: Span) -> dict[str, Any]:
    """Return the fields of a message event: a log record's body, or a span event's attributes."""
    body = span.get_structure("body")
    return body if isinstance(body, dict) else span.attributes


def classify_span(span: Span) -> SpanKind:
    if span.name in MESSAGE_EVENT_ROLES or span.name == CHOICE_EVENT:
        return SpanKind.MODEL
    operations = {
        str(span.attributes[key]).strip('"').lower() for key in OPERATION if key in span.attributes
    }
    if "evaluator" in operations:
        return SpanKind.EVALUATOR
    is_tool = (
        operations & _TOOL_OPERATIONS
        or span.get_attribute("mcp.method.name") == "tools/call"
        or (not operations and span.get_attribute(*TOOL_NAME))
    )
    if is_tool:
        return SpanKind.OTHER if span.is_event else SpanKind.TOOL
    if operations & _MODEL_OPERATIONS:
        return SpanKind.MODEL
    if operations:
        return SpanKind.AGENT
    is_model_call = any(key.startswith(_MODEL_KEY_PREFIXES) for key in span.attributes)
    return SpanKind.MODEL if is_model_call else SpanKind.OTHER
