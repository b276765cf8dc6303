"""Monitoring of a library: `check`, `health`, `admit` and `watch`."""

import lazy_loader

# Names load on first use, so that `admit` does not import the trials package.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
