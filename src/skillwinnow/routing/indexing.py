"""Build the text index of a library."""

from collections.abc import Sequence

import numpy as np

from skillwinnow.library import Library
from skillwinnow.models.embeddings import Embedder
from skillwinnow.models.tensors import Tensors, Vectors, normalize_rows
from skillwinnow.models.text import extract_words
from skillwinnow.routing.bm25 import Bm25Index
from skillwinnow.routing.boundaries import (
    collect_references,
    extract_body_boundaries,
    split_description,
)
from skillwinnow.routing.entries import Trigger, parse_triggers
from skillwinnow.routing.hashing import (
    Hashes,
    hash_fragments,
    hash_pairs,
    hash_terms,
    hash_words,
    remove_stop_words,
    subtract_hashes,
)
from skillwinnow.routing.requests import get_first_clause
from skillwinnow.routing.text_index import TextIndex

_MAX_BODY_LENGTH = 60_000
_MIN_BODY_LENGTH = 200  # a shorter body is a stub, and is indexed with the tags
_MAX_WORDS_PER_TRIGGER = 64
_NAME_WEIGHT = 0.25  # in a trigger's vector
_UNDESCRIBED_SCALE = 0.7  # of a vector made from a name alone; short texts are near everything
_SCATTER_WEIGHT = 30
_MIN_SCATTER_SAMPLE_SIZE = 200  # a smaller sample is shrunk toward the identity matrix


def has_bodies(library: Library) -> bool:
    """Return whether at least half of the skills have instructions, unlike a list of tools."""
    body_count = sum(len(skill.body) >= _MIN_BODY_LENGTH for skill in library)
    return body_count > 0 and 2 * body_count >= len(library)


def build_text_index(library: Library, embedder: Embedder | None) -> TextIndex:
    """Index the text of `library`, with embeddings if there is an `embedder`."""
    triggers = parse_triggers(library)
    trigger_terms = [hash_terms(trigger.text) for trigger in triggers]
    # Only the terms that distinguish an exclusion count: "scanned", not "PDF", for a PDF skill.
    exclusion_terms = [
        subtract_hashes(hash_terms(exclusion), own_terms)
        for trigger, own_terms in zip(triggers, trigger_terms, strict=True)
        for exclusion in trigger.exclusions
    ]
    bodies = [library.skills[trigger.skill_index].body[:_MAX_BODY_LENGTH] for trigger in triggers]
    documents = {
        "terms": trigger_terms,
        "term_pairs": [hash_pairs(sequence) for sequence in trigger_terms],
        "fragments": [hash_fragments(trigger.text) for trigger in triggers],
        "names": [hash_terms(trigger.name) for trigger in triggers],
        "heads": [hash_terms(f"{t.name} {get_first_clause(t.description)}") for t in triggers],
        "exclusions": exclusion_terms,
    }
    trigger_skills = np.array([trigger.skill_index for trigger in triggers], np.int32)
    exclusion_counts = [len(trigger.exclusions) for trigger in triggers]
    arrays: Tensors = {
        "trigger_skills": trigger_skills,
        "primary_triggers": np.unique(trigger_skills, return_index=True)[1],
        "exclusion_triggers": np.arange(len(triggers)).repeat(exclusion_counts),
        "trigger_length": _compute_log_relative_lengths(trigger_terms),
    }
    details = [trigger.details for trigger in triggers]
    fields: dict[str, Bm25Index] = {}
    if has_bodies(library):
        fields, file_lengths = _index_files(library, triggers)
        arrays["file_length"] = file_lengths[trigger_skills]
    else:
        details = [f"{detail} {body}" for detail, body in zip(details, bodies, strict=True)]
    documents["details"] = [hash_terms(text) for text in details]
    if embedder and triggers:
        arrays |= _embed_library(triggers, embedder)
    skill_indices = {trigger.source_name.casefold(): trigger.skill_index for trigger in triggers}
    skill_indices |= {skill.name.casefold(): index for index, skill in enumerate(library)}
    fields |= {name: Bm25Index.build(hashes) for name, hashes in documents.items()}
    return TextIndex(fields, arrays, skill_indices)


def _index_files(
    library: Library, triggers: Sequence[Trigger]
) -> tuple[dict[str, Bm25Index], Vectors]:
    """Return the fields that have one document per skill, and each file's log relative length."""
    bodies = [skill.body[:_MAX_BODY_LENGTH] for skill in library]
    summaries = [""] * len(library)
    boundaries = [extract_body_boundaries(body) for body in bodies]
    for trigger in triggers:
        in_scope, boundary = split_description(trigger.description)
        summaries[trigger.skill_index] += f"\n{trigger.name}: {in_scope}"
        boundaries[trigger.skill_index] += "\n".join(["", boundary, *trigger.exclusions])
    texts = [body + summary for body, summary in zip(bodies, summaries, strict=True)]
    file_terms = [hash_terms(text) for text in texts]
    word_sequences = [hash_words(text) for text in texts]
    references = collect_references(
        [skill.name for skill in library],
        [f"{skill.description}\n{body}" for skill, body in zip(library, bodies, strict=True)],
    )
    documents = {
        "file_terms": file_terms,
        "file_words": [remove_stop_words(sequence) for sequence in word_sequences],
        "file_word_pairs": [hash_pairs(sequence) for sequence in word_sequences],
        "references": [hash_terms(text) for text in references],
    }
    fields = {name: Bm25Index.build(hashes) for name, hashes in documents.items()}
    fields |= _index_boundaries(boundaries, summaries, file_terms)
    return fields, _compute_log_relative_lengths(file_terms)


def _index_boundaries(
    boundaries: Sequence[str], summaries: Sequence[str], file_terms: Sequence[Hashes]
) -> dict[str, Bm25Index]:
    """Index the terms and bigrams that each skill's boundaries have and its summary lacks."""
    whole_files, distinctive_terms, distinctive_pairs = [], [], []
    for boundary, summary, terms in zip(boundaries, summaries, file_terms, strict=True):
        boundary_terms, summary_terms = hash_terms(boundary), hash_terms(summary)
        whole_files.append(np.concatenate([terms, boundary_terms]))
        distinctive_terms.append(subtract_hashes(boundary_terms, summary_terms))
        distinctive_pairs.append(
            subtract_hashes(hash_pairs(boundary_terms), hash_pairs(summary_terms))
        )
    return {
        # Weighted as in the whole file, so that a term offsets its own positive evidence.
        "boundary_terms": Bm25Index.build(whole_files).restrict(distinctive_terms),
        "boundary_pairs": Bm25Index.build(distinctive_pairs),
    }


def _compute_log_relative_lengths(documents: Sequence[Hashes]) -> Vectors:
    """Clipped, so that a stub or an outlier cannot be ranked by its length alone."""
    log_lengths = np.log1p([len(document) for document in documents], dtype=np.float32)
    return np.clip(log_lengths - log_lengths.sum() / max(len(documents), 1), -1, 1)


def _embed_library(triggers: Sequence[Trigger], embedder: Embedder) -> Tensors:
    word_lists = [
        list(dict.fromkeys(extract_words(trigger.text)))[:_MAX_WORDS_PER_TRIGGER] or [trigger.name]
        for trigger in triggers
    ]
    vocabulary: dict[str, int] = {}
    word_ids = [vocabulary.setdefault(word, len(vocabulary)) for row in word_lists for word in row]
    arrays: Tensors = {
        "trigger_vectors": _embed_triggers(triggers, embedder),
        "word_vectors": embedder.embed_supported(list(vocabulary)),
        "word_ids": np.array(word_ids),
        "word_starts": np.cumsum([0, *map(len, word_lists[:-1])]),
    }
    if exclusions := [exclusion for trigger in triggers for exclusion in trigger.exclusions]:
        arrays["exclusion_vectors"] = embedder.embed_supported(exclusions)
    return arrays


def _embed_triggers(triggers: Sequence[Trigger], embedder: Embedder) -> Vectors:
    """Combine name and description vectors, as in regularized linear discriminant analysis.

    A skill's name and description have one meaning, so their differences estimate the
    within-class scatter, which is wording. Its directions get less weight.
    """
    names = embedder.embed_supported([trigger.name for trigger in triggers])
    descriptions = embedder.embed_supported([t.description or t.name for t in triggers])
    has_name = names.any(axis=1, keepdims=True)
    has_description = descriptions.any(axis=1, keepdims=True)
    differences = (names - descriptions) * (has_name & has_description)
    scale = _SCATTER_WEIGHT / max(len(triggers), _MIN_SCATTER_SAMPLE_SIZE)
    scatter = differences.T @ differences * scale
    scatter[np.diag_indices_from(scatter)] += 1
    combined = _NAME_WEIGHT * names + (1 - _NAME_WEIGHT) * descriptions
    vectors = normalize_rows(combined @ np.linalg.inv(scatter))
    return np.where(has_description, vectors, _UNDESCRIBED_SCALE * vectors)
