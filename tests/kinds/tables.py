import numpy as np
import pyarrow as pa

import sdrml
from kinds.base import QUESTIONS, Kind


def mixed(X):
    """A table with a column of each kind, and with blanks."""
    return pa.table(
        {
            "count": np.where(X[:, 1] > 30, np.nan, X[:, 0]),
            "price": X[:, 2] * 1000.0,
            "colour": np.array(["red", "green", None], object)[X[:, 3] % 3],
            "vector": X[:, 4:7].astype(float).tolist(),
        }
    )


KINDS = {
    "TablePreparer": Kind(
        sdrml.TablePreparer,
        learn=lambda preparer, X, y, more=False: preparer.fit(mixed(X)),
        answer=lambda preparer: preparer.transform(mixed(QUESTIONS)),
        takes_any_table=False,
    )
}
