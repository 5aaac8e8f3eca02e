"""Save and load. docs/files.md describes the format."""

from sdrml.storage.container import FORMAT_VERSION, FileFormatError, describe, load, save, verify

__all__ = ["FORMAT_VERSION", "FileFormatError", "describe", "load", "save", "verify"]
