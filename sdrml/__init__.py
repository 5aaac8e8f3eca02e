"""An associative memory for sparse binary codes, and small fast learners around it.

The public names are listed in `__init__.pyi`. Each is imported on first use, since scikit-learn takes a second to load.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
