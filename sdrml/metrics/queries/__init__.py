"""Documents grouped by query, for the ranking loss and the ranking metrics.

`groups` puts each query's documents in their ideal order, by label. `ties` puts them in a model's order, by score.
"""

from sdrml.metrics.queries.checks import finite_vector, query_numbers
from sdrml.metrics.queries.groups import Queries
from sdrml.metrics.queries.ties import Ranking, order_keys

__all__ = ["Queries", "Ranking", "finite_vector", "order_keys", "query_numbers"]
