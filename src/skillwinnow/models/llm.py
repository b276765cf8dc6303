"""The language model client. It is used only when the user has configured a model."""

from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from skillwinnow.core.errors import InputError, MissingExtraError, SkillwinnowError

if TYPE_CHECKING:
    from pydantic_ai import Agent
    from pydantic_ai.models import Model

type LanguageModel = "str | Model | None"  # None if the user has configured no model


class ModelError(SkillwinnowError):
    """The provider was unreachable, refused the request, or returned an unusable response."""


@contextmanager
def translate_provider_errors(model: object) -> Iterator[None]:
    """Convert pydantic-ai's exceptions to `InputError` and `ModelError`."""
    try:
        from pydantic_ai.exceptions import AgentRunError, UserError
    except ImportError:
        raise MissingExtraError("llm") from None
    name = getattr(model, "model_name", model)
    try:
        yield
    except (UserError, ImportError) as error:  # an unknown name, no key, or no provider package
        raise InputError(f"model {name}: {error}") from error
    except AgentRunError as error:
        raise ModelError(f"model {name}: {error}") from error


def create_agent(model: LanguageModel, **options: Any) -> Agent[None, Any]:
    """Return a pydantic-ai `Agent` for `model`, constructed with `options`."""
    if not model:
        raise InputError(
            'this needs a language model: set model = "provider:name" in skillwinnow.toml'
        )
    with translate_provider_errors(model):
        from pydantic_ai import Agent

        return Agent(model, **options)


def run_blocking[Result](coroutine: Coroutine[Any, Any, Result]) -> Result:
    """Run `coroutine` to completion, even if the caller is in an event loop, as in a notebook."""
    import asyncio

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, coroutine).result()
    return asyncio.run(coroutine)


def prompt_model(model: LanguageModel, prompt: str, output_type: Any = str) -> Any:
    """Return the model's response to `prompt`, validated as `output_type`."""
    agent = create_agent(model, output_type=output_type)
    with translate_provider_errors(model):
        return run_blocking(agent.run(prompt)).output
