"""Ranking metrics, and the report that every classifier shares."""

from sdrml.metrics.ranking import (
    mean_average_precision,
    mean_reciprocal_rank,
    misordered_pairs,
    ndcg,
    precision_at_k,
    query_pairs,
)
from sdrml.metrics.report import Report, classification_report

__all__ = [
    "Report",
    "classification_report",
    "mean_average_precision",
    "mean_reciprocal_rank",
    "misordered_pairs",
    "ndcg",
    "precision_at_k",
    "query_pairs",
]
