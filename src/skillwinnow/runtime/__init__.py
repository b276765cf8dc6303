"""Execute skills and chains, keep large outputs, and log every call."""

import lazy_loader

# Lazy imports, so that a worker loads only the modules that a skill needs.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
