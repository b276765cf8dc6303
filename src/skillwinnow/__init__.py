"""Curate an LLM agent's skill library from its logs."""

import lazy_loader

# Names load on first use, so that `skillwinnow --help` does not pay for NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
