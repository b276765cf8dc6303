import asyncio

import pytest
from pydantic_ai import ModelHTTPError
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel as ScriptedModel

from skillwinnow.core.errors import InputError
from skillwinnow.models.llm import ModelError, prompt_model


def test_ask_returns_requested_type_inside_event_loop():
    async def ask_in_event_loop():
        return prompt_model(ScriptedModel(custom_output_args=[1, 2]), "Count.", list[int])

    assert prompt_model(ScriptedModel(custom_output_text="hello"), "Greet.") == "hello"
    assert asyncio.run(ask_in_event_loop()) == [1, 2]


@pytest.mark.parametrize(
    ("model", "expected_message"), [(None, "skillwinnow.toml"), ("no:such", "no:such")]
)
def test_ask_rejects_missing_or_unknown_model(model, expected_message):
    with pytest.raises(InputError, match=expected_message):
        prompt_model(model, "Hello?")


def test_ask_raises_model_error_on_provider_failure():
    def raise_overloaded(messages, info):
        raise ModelHTTPError(529, "busy")

    with pytest.raises(ModelError, match="529"):
        prompt_model(FunctionModel(raise_overloaded), "Hello?")
