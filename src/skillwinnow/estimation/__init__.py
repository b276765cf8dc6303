"""Estimate usage, effects, costs and conflicts. `evidence.build_evidence` is the entry point."""

import lazy_loader

# Names load on first use, so that reading a plan does not pay for SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
