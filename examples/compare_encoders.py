"""The same classifier on MNIST's raw pixels, on spatial pooler codes, and on fly-hash codes of the same size."""

import time
from pathlib import Path

from sklearn.pipeline import make_pipeline

from sdrml import FlyHash, SDRClassifier, SpatialPooler
from sdrml.datasets import read_split

train, test = read_split(Path(__file__).parent.parent / "data" / "mnist.npz")
encoders = {
    "raw pixels": "passthrough",
    "spatial pooler": SpatialPooler(input_shape=(28, 28), column_shape=(79, 79)),
    "fly hash": FlyHash(sdr_size=79 * 79, sdr_len=624),
}
for name, encoder in encoders.items():
    start = time.perf_counter()
    accuracy = make_pipeline(encoder, SDRClassifier()).fit(train.X, train.y).score(test.X, test.y)
    print(f"{name:15} {accuracy:.2%} in {time.perf_counter() - start:.1f} s")
