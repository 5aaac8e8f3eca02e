"""Write the sample files of the present format version to tests/files. Never rewrite those of a released version."""

import lzma
import pickle
from pathlib import Path

import numpy as np
from kinds import KINDS

import sdrml
from sdrml.distributed import ShardedTextMemory, local_cluster
from sdrml.storage import FORMAT_VERSION

if __name__ == "__main__":
    folder, examples = Path(__file__).parent / "files", {name: kind.example() for name, kind in KINDS.items()}
    for name, example in examples.items():
        sdrml.save(example, folder / f"{name}.v{FORMAT_VERSION}.sdrml")
    (folder / f"pickles.v{FORMAT_VERSION}.xz").write_bytes(lzma.compress(pickle.dumps(examples, 4)))
    answers = {name: KINDS[name].answer(example) for name, example in examples.items()}
    np.savez_compressed(folder / f"answers.v{FORMAT_VERSION}.npz", **answers)
    with local_cluster(1) as client, ShardedTextMemory(n_shards=2, client=client) as texts:
        texts.add([f"key{i}" for i in range(20)], [f"the text with the number {i}" for i in range(20)])
        texts.save(folder / f"text-shards.v{FORMAT_VERSION}")
