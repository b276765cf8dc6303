"""Rank a library's skills for a request."""

import lazy_loader

# Lazy imports, so that a prompt hook can load `routing.index` without the library parser.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
