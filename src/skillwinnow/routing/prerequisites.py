"""Infer from names and schemas which tools supply the arguments of another tool."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from skillwinnow.library import Library, SkillSpec
from skillwinnow.models.text import split_identifier, terms

_SEARCH_VERBS = frozenset(("search", "list", "query", "find", "filter", "browse"))
_LOOKUP_VERBS = frozenset(("find", "lookup", "look", "resolve", "get", "fetch", "retrieve"))
_IDENTIFIER_WORDS = frozenset(("id", "ids", "uuid", "guid", "key", "number", "sku", "arn"))
_QUALIFIER_WORDS = frozenset(("by", "from", "for", "with", "in"))
_MAX_PROVIDERS_PER_PARAMETER = 2


class _Provider(NamedTuple):
    """A read-only tool. `crm.find_user_id_by_email` has the object terms `user` and `id`."""

    name: str
    name_terms: frozenset[str]
    object_terms: tuple[str, ...]
    is_search: bool  # returns several records, with their identifiers
    required_identifiers: frozenset[str]


class PrerequisiteIndex:
    """Finds the tools that a model must call before it can call a given tool.

    A parameter such as `event_id` is supplied by a tool whose output schema has it, or that
    searches for events. A parameter such as `assignee_email` is supplied by a lookup that is named
    after that value, such as `find_email_address`.
    """

    def __init__(self, library: Library):
        self._library = library
        self._providers_by_term: dict[str, list[_Provider]] = defaultdict(list)
        self._providers_by_output: dict[str, list[_Provider]] = defaultdict(list)
        self._cache: dict[str, frozenset[str]] = {}
        for skill in library:
            if skill.kind != "instructions" and (provider := _parse_provider(skill)):
                for term in set(provider.object_terms):
                    self._providers_by_term[term].append(provider)
                for field in set(_iterate_field_names(skill.output_schema)):
                    self._providers_by_output[field].append(provider)

    def find_prerequisites(self, name: str) -> frozenset[str]:
        """Return the tools that supply an argument of the tool `name`, or that its schema names."""
        if name not in self._cache:
            skill = self._library[name]
            prerequisites: set[str] = set()
            for parameter, description in _get_parameters(skill).items():
                providers = self._find_providers(skill, parameter, description)
                prerequisites.update(self._select_nearest(skill, providers))
                prerequisites |= self._library.find_mentioned_skills(description)
            self._cache[name] = frozenset(prerequisites - {name})
        return self._cache[name]

    def _find_providers(
        self, skill: SkillSpec, parameter: str, description: str
    ) -> list[_Provider]:
        words = _split_words(parameter)
        if not _is_identifier(parameter):
            head_terms = terms(" ".join(words[-1:]))
            text_terms = {*head_terms, *terms(description)}
            return [
                provider
                for term in text_terms
                for provider in self._providers_by_term.get(term, ())
                if not provider.is_search
                and not provider.required_identifiers
                and term == provider.object_terms[0]
                and (
                    term in head_terms
                    or (len(provider.object_terms) > 1 and text_terms >= {*provider.object_terms})
                )
            ]
        # A bare `id` identifies the object in the tool's own name.
        resource_terms = terms(" ".join(words[:-1] or _split_words(skill.name)))[-1:]
        candidates = [p for term in resource_terms for p in self._providers_by_term.get(term, ())]
        if len(words) > 1:
            candidates += self._providers_by_output.get("_".join(words), ())
        identifier = _normalize_identifier(parameter)
        return [p for p in candidates if identifier not in p.required_identifiers]

    def _select_nearest(self, skill: SkillSpec, providers: list[_Provider]) -> list[str]:
        """Prefer the providers whose names share the most terms, such as a server's prefix."""
        name_terms = set(terms(split_identifier(skill.name)))
        overlaps = {p.name: len(p.name_terms & name_terms) for p in providers}
        overlaps.pop(skill.name, None)
        best_overlap = max(overlaps.values(), default=0)
        nearest = [name for name, overlap in overlaps.items() if overlap == best_overlap]
        nearest.sort(key=lambda name: (-self._library.weight(name), len(name), name))
        return [
            name
            for name in nearest[:_MAX_PROVIDERS_PER_PARAMETER]
            if self._library.weight(name) == self._library.weight(nearest[0])
        ]


def _parse_provider(skill: SkillSpec) -> _Provider | None:
    words = _split_words(skill.name)
    verb_index = next(
        (i for i, word in enumerate(words) if word in _SEARCH_VERBS or word in _LOOKUP_VERBS), None
    )
    if verb_index is None:
        return None
    object_words = words[verb_index + 1 :] or words[:verb_index][-1:]  # as in `events_list`
    end = next((i for i, word in enumerate(object_words) if word in _QUALIFIER_WORDS), None)
    object_words = object_words[:end]
    is_plural = any(word.endswith("s") and not word.endswith("ss") for word in object_words)
    parameters = _get_parameters(skill)
    required = (skill.input_schema or {}).get("required")
    return _Provider(
        skill.name,
        frozenset(terms(" ".join(words))),
        tuple(terms(" ".join(object_words))),
        is_search=is_plural or words[verb_index] not in _LOOKUP_VERBS,
        required_identifiers=frozenset(
            _normalize_identifier(parameter)
            for parameter in parameters
            if _is_identifier(parameter)
            and (not isinstance(required, list) or parameter in required)
        ),
    )


def _get_parameters(skill: SkillSpec) -> dict[str, str]:
    """Return each parameter's description by name, omitting those with enumerated values."""
    properties = (skill.input_schema or {}).get("properties")
    if not isinstance(properties, Mapping):
        return {}
    return {
        str(name): str(schema.get("description") or "")
        for name, schema in properties.items()
        if isinstance(schema, Mapping) and "enum" not in schema
    }


def _iterate_field_names(schema: Any) -> Iterator[str]:
    """Yield the normalized property names at any depth of a JSON schema."""
    if isinstance(schema, Mapping):
        if isinstance(properties := schema.get("properties"), Mapping):
            yield from ("_".join(_split_words(str(name))) for name in properties)
        for child in schema.values():
            yield from _iterate_field_names(child)


def _split_words(name: str) -> list[str]:
    return split_identifier(name).casefold().split()


def _is_identifier(parameter: str) -> bool:
    return not _IDENTIFIER_WORDS.isdisjoint(_split_words(parameter)[-1:])


def _normalize_identifier(parameter: str) -> str:
    return "_".join(_split_words(parameter)).removesuffix("s")
