"""Read and check skills of every shape."""

from skillwinnow.core.config import Config
from skillwinnow.library.library import Library, count_listing_tokens
from skillwinnow.library.parsers import read_skill
from skillwinnow.library.spec import Finding, SkillSpec

__all__ = ["Config", "Finding", "Library", "SkillSpec", "count_listing_tokens", "read_skill"]
