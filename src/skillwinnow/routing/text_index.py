"""The searchable form of a library's text: BM25 indexes and embeddings."""

import json
from pathlib import Path
from typing import Any, NamedTuple, Self

from skillwinnow.models.tensors import Tensors, map_tensors
from skillwinnow.routing.bm25 import Bm25Index

# Increment it when indexing or hashing changes.
_FORMAT = "skillwinnow-routing-index-4"


class TextIndex(NamedTuple):
    """Everything that scoring needs from a library. `routing.indexing` builds it.

    Attributes:
        fields: A BM25 index for each text field.
        arrays: Embeddings, and the mappings among skills, triggers and exclusions.
        skill_indices: The skill for each case-folded name and alias.
    """

    fields: dict[str, Bm25Index]
    arrays: Tensors
    skill_indices: dict[str, int]

    @property
    def skill_count(self) -> int:
        return len(self.arrays["primary_triggers"])

    @property
    def has_bodies(self) -> bool:
        """Whether the skills' instructions are indexed."""
        return "file_terms" in self.fields

    def write(self, path: Path | str, attachment: Any) -> None:
        """Atomically write a safetensors file with this index and a JSON `attachment`."""
        from safetensors.numpy import save

        from skillwinnow.core.atomic import write_atomically

        field_tensors = {
            f"{name}/{part}": array
            for name, field in self.fields.items()
            for part, array in field._asdict().items()
        }
        metadata = {"format": _FORMAT, "content": json.dumps([self.skill_indices, attachment])}
        write_atomically(path, save(self.arrays | field_tensors, metadata), mode=0o600)

    @classmethod
    def read(cls, path: Path | str) -> tuple[Self, Any]:
        """Memory-map a file from `write`, and return the index and its attachment.

        Raises:
            OSError: The file cannot be read.
            ValueError: The file is damaged, or has another format.
        """
        tensors, metadata = map_tensors(path)
        if metadata.get("format") != _FORMAT:
            raise ValueError(f"format must be {_FORMAT}, got {metadata.get('format')}")
        field_names = {name.partition("/")[0] for name in tensors if "/" in name}
        try:
            skill_indices, attachment = json.loads(metadata["content"])
            fields = {
                name: Bm25Index(*(tensors[f"{name}/{part}"] for part in Bm25Index._fields))
                for name in field_names
            }
        except KeyError as error:
            raise ValueError(f"{error} is missing") from None
        arrays = {name: array for name, array in tensors.items() if "/" not in name}
        return cls(fields, arrays, skill_indices), attachment
