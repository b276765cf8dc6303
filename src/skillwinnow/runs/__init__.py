"""The run record, the log readers and the store."""

import lazy_loader

# Names load on first use, so that writing a record does not import NumPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
