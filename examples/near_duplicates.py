"""Drop near-duplicate lines from a text file. usage: near_duplicates.py [FILE]

Needs `torch` and `transformers`, and downloads all-MiniLM-L6-v2.
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

from sdrml import VectorMemory

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SAMPLE = """How do I reset my password?
The parcel arrived with a broken lid.
How can I reset my password?
Do you ship to Norway?
The lid was broken when the parcel arrived.
Can I pay by invoice?"""

text = Path(sys.argv[1]).read_text(encoding="utf-8-sig") if len(sys.argv) > 1 else SAMPLE
lines = [line for line in text.splitlines() if line.strip()]
tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
memory = VectorMemory(capacity=100_000)

for start in range(0, len(lines), 256):
    batch = lines[start : start + 256]
    tokens = tokenizer(batch, padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():  # the sum of a line's token vectors; its length does not matter to a cosine
        vectors = (model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]).sum(1).numpy()
    found = memory.deduplicate(range(start, start + len(batch)), vectors, min_similarity=0.85)
    for line, (keys, similarities) in zip(batch, found, strict=True):
        print(f"drop {line!r}: {similarities[0]:.2f} like {lines[keys[0]]!r}" if len(keys) else f"keep {line!r}")
