"""Search for better libraries on the fitted model, and write the plan."""

import lazy_loader

# Names load on first use, so that reading or applying a plan does not pay for SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
