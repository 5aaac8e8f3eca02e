"""Saving objects to files, and loading them.

`FORMAT_VERSION` is the version of the format that this release writes. docs/saved-format.md describes it.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
