"""Answer "what is the dollar of Mexico?" from a memory of triples, each of which is (country, relation, value)."""

import numpy as np

from sdrml import TriadicMemory, add_noise, overlap, random_codes

SDR_SIZE, SDR_LEN = 500, 10
RELATIONS = ["capital", "currency", "language"]
FACTS = {
    "USA": ["Washington", "dollar", "English"],
    "Mexico": ["Mexico City", "peso", "Spanish"],
    "Japan": ["Tokyo", "yen", "Japanese"],
    "Poland": ["Warsaw", "zloty", "Polish"],
    "Kenya": ["Nairobi", "shilling", "Swahili"],
}

words = [*RELATIONS, *FACTS, *(value for values in FACTS.values() for value in values)]
codes = random_codes(len(words), SDR_SIZE, SDR_LEN, random_state=0)
code_of = dict(zip(words, codes, strict=True))

memory = TriadicMemory(SDR_SIZE)
for country, values in FACTS.items():
    for relation, value in zip(RELATIONS, values, strict=True):
        memory.store(code_of[country], code_of[relation], code_of[value])


def word_of(code: np.ndarray) -> str:
    return words[overlap(codes, code).argmax()]


for value, country in [("dollar", "Mexico"), ("Tokyo", "Kenya"), ("Polish", "Japan")]:
    # Which country has this value, and in which relation? Then ask for the other country's value in that relation.
    relations = memory.query(x=[code_of[name] for name in FACTS], z=[code_of[value]] * len(FACTS), min_hits=SDR_LEN**2)
    relation = relations[relations[:, 0].argmax()]  # the rows of all other countries are -1
    answer = memory.query(x=code_of[country], y=relation)
    print(f"The {value} of {country} is {word_of(answer)}, its {word_of(relation)}.")

garbled = add_noise(code_of["zloty"], SDR_SIZE, share=0.5, random_state=1)
print(
    f"With half of its bits wrong, the zloty still leads to {word_of(memory.query(y=code_of['currency'], z=garbled))}."
)
