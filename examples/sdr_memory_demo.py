"""Remember 60,000 digits in one pass, and name new ones by what they recall."""

from pathlib import Path

import numpy as np

from sdrml import FlyHash, SDRMap
from sdrml.datasets import read_split

train, test = read_split(Path(__file__).parent.parent / "data" / "mnist.npz")

# Each image becomes 32 ON bits out of 2,048. Similar images share many of them.
encoder = FlyHash(sdr_size=2048, sdr_len=32).fit(train.X)
codes = encoder.encode(train.X)

# Each code writes its row number under all 496 pairs of its bits.
memory = SDRMap(sdr_size=2048, slot_size=32)
memory.store(np.arange(len(codes)), codes)
print(f"Stored {len(codes):,} digits in {memory.nbytes / 2**20:.0f} MiB, of which {memory.fill:.0%} is in use")

# Half of a code is enough to bring its id back.
ids, hits = memory.query(codes[-1000:, ::2], max_ids=1).padded()
print(f"Recalled from half their bits: {np.mean(ids[:, 0] == np.arange(len(codes))[-1000:]):.1%} of the newest 1,000")

# A new digit recalls stored ones that look like it. They vote by their hits; no distance is computed.
matches = memory.query(encoder.encode(test.X, sdr_len=48), max_ids=20)
votes = [np.bincount(train.y[ids], weights=hits**2, minlength=10) for ids, hits in matches]
print(f"Named {np.mean(np.argmax(votes, axis=1) == test.y):.2%} of {len(votes):,} new digits right")
