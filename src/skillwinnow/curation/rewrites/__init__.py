"""Propose validated edits of skills' files, as part of a plan."""

from skillwinnow.curation.rewrites.edits import diff
from skillwinnow.curation.rewrites.pipeline import rewrite

__all__ = ["diff", "rewrite"]
