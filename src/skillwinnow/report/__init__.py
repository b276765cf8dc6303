"""Present a plan and its evidence as an HTML page, as Markdown, or as explanations."""

import lazy_loader

# Names load on first use, so that showing a saved plan does not import SciPy.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
