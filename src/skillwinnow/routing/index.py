"""A prebuilt, memory-mapped routing index for prompt hooks, which start once per request.

Loading and querying import only NumPy, the stemmer and the tokenizer, and use no network.
"""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from skillwinnow.core.errors import InputError
from skillwinnow.models.static import StaticEncoder
from skillwinnow.models.text import is_latin
from skillwinnow.routing.requests import RequestBatch, normalize_request, shorten_urls
from skillwinnow.routing.scoring import compute_probabilities, score_requests, select_top
from skillwinnow.routing.text_index import TextIndex

if TYPE_CHECKING:
    from skillwinnow.library import Library

_MIN_PROBABILITY = 0.005


class Suggestion(NamedTuple):
    """A skill that fits a request.

    Attributes:
        name: The skill's name.
        description: Its full description.
        path: The absolute path of the file that defines it, such as its SKILL.md.
        score: Its probability among all skills of the library and the option of using none.
    """

    name: str
    description: str
    path: str
    score: float


class _Manifest(NamedTuple):
    candidates: list[tuple[int, str, str, str]]  # skill index, name, description and path
    model_directory: str | None
    model_is_latin_only: bool


class SuggestionIndex:
    """An index from `load_index`. Threads can share it."""

    def __init__(self, text_index: TextIndex, manifest: _Manifest):
        self._text_index = text_index
        self._manifest = manifest

    def suggest(self, request: str, limit: int = 3) -> list[Suggestion]:
        """Return the skills that fit a request, best first.

        Args:
            request: The user's prompt. Only the start and end of a long one are read.
            limit: The maximum number of suggestions.

        Returns:
            An empty list if no skill fits, or if only skills that may not be suggested do.
        """
        text = normalize_request(request)
        candidates = self._manifest.candidates
        if limit < 1 or not candidates or not any(map(str.isalnum, text)):
            return []
        scores, thresholds = score_requests(self._text_index, self._prepare_request(text))
        if scores.max() <= max(thresholds.item(), 0):
            return []
        probabilities = compute_probabilities(scores - thresholds)[0]
        probabilities = probabilities[[candidate[0] for candidate in candidates]]
        probabilities[probabilities < _MIN_PROBABILITY] = 0
        suggestions = []
        for index in select_top(probabilities, limit):
            _, name, description, path = candidates[index]
            score = round(float(probabilities[index]), 4)
            suggestions.append(Suggestion(name, description, path, score))
        return suggestions

    def _prepare_request(self, text: str) -> RequestBatch:
        model_input = shorten_urls(text)
        is_supported = is_latin(model_input) or not self._manifest.model_is_latin_only
        if is_supported and self._encoder:
            return RequestBatch([text], self._encoder([model_input]), self._encoder)
        return RequestBatch([text])

    @cached_property
    def _encoder(self) -> StaticEncoder | None:
        if self._manifest.model_directory is None:
            return None
        try:
            return StaticEncoder(Path(self._manifest.model_directory))
        except OSError, ValueError:  # the model cache was cleared; match lexically
            return None


def write_index(library: Library, names: Iterable[str], path: Path | str) -> None:
    """Index a library, and atomically write the index file.

    The static embedding model is downloaded if it is not cached, unless `embeddings` is "none".
    Without the model, the index matches lexically. Weights and logs are not used.

    Args:
        library: All skills, against which scores are calibrated.
        names: The skills that may be suggested.
        path: The file to create or replace. Missing directories are created.

    Raises:
        InputError: A name is not in `library`.
        OSError: The file cannot be written.
    """
    from skillwinnow.models.embeddings import load_static_embedder
    from skillwinnow.routing.index_cache import load_text_index

    suggestible = set(names)
    if unknown := suggestible - {skill.name for skill in library}:
        raise InputError(f"the library has no skill named {', '.join(sorted(unknown))}")
    embedder = load_static_embedder(library.config.embeddings) if suggestible else None
    text_index = load_text_index(library, embedder)
    manifest = _Manifest(
        candidates=[
            (index, skill.name, skill.description, str(skill.file.absolute()))
            for index, skill in enumerate(library)
            if skill.name in suggestible
        ],
        model_directory=str(embedder.directory) if embedder else None,
        model_is_latin_only=embedder is not None and embedder.is_latin_only,
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    text_index.write(path, manifest._asdict())


def load_index(path: Path | str) -> SuggestionIndex:
    """Memory-map a file from `write_index`.

    Raises:
        InputError: The file is missing or damaged, or has another format and must be rewritten.
    """
    try:
        text_index, manifest = TextIndex.read(path)
        return SuggestionIndex(text_index, _Manifest(**manifest))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read the routing index: {error}", path) from None
