"""Overlap between skills, and the containment rule that permits a merge."""

import lazy_loader

# Names load on first use, so that reading a plan does not import SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
