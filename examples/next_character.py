"""Learn a text in one pass, predict the next character of its last tenth, and go on from a prompt.

usage: python next_character.py [TEXT_FILE]

Without a file it reads the language reference that comes with Python.
"""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from sdrml import SequenceMemory, overlap, random_codes

SDR_SIZE, SDR_LEN = 2048, 20

text = Path(sys.argv[1]).read_text("utf-8") if len(sys.argv) > 1 else "\n\n".join(topics.values())
text = " ".join(dict.fromkeys(" ".join(paragraph.split()) for paragraph in text.split("\n\n")))  # no repeats
characters, numbers = np.unique(list(text), return_inverse=True)
alphabet = random_codes(len(characters), SDR_SIZE, SDR_LEN, random_state=0)
codes, n_train = alphabet[numbers], len(text) * 9 // 10

memory = SequenceMemory(SDR_SIZE)
memory.learn(codes[:n_train])
is_right = (memory.predict(codes[n_train:-1]) == codes[n_train + 1 :]).all(axis=1)
print(f"After {n_train:,} characters, the next one is right {is_right.mean():.1%} of the time.")

prompt, written = text[n_train : n_train + 40], ""
so_far = list(codes[n_train : n_train + 40])
for _ in range(60):
    so_far.append(memory.predict(so_far)[-1])
    written += characters[overlap(alphabet, so_far[-1]).argmax()]
print(f"{prompt!r} goes on with {written!r}")
