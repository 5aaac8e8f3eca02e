"""Readers for the files that users bring."""

from sdrml.datasets.letor import RankingData, read_letor
from sdrml.datasets.samples import open_table, read_samples, read_split
from sdrml.datasets.source import ReadError, Samples

__all__ = ["RankingData", "ReadError", "Samples", "open_table", "read_letor", "read_samples", "read_split"]
