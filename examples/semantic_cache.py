"""Answer a question from a cache if one with the same meaning was asked before. usage: semantic_cache.py

Needs the `embed` extra, and downloads all-MiniLM-L6-v2.
"""

import itertools
from collections.abc import Callable

import numpy as np

from sdrml import VectorMemory

QUESTIONS = [
    "How do I reset my password?",
    "How can I reset my password?",
    "Do you ship to Norway?",
    "Can I pay by invoice?",
    "Is it possible to pay by invoice?",
    "How can I reset my password?",  # its answer has been pushed out by now
]


class SemanticCache:
    """The memory holds the questions' vectors, and a dict holds the answers under the same keys."""

    def __init__(self, embed: Callable[[str], np.ndarray], capacity: int, min_similarity: float = 0.85) -> None:
        self.embed, self.min_similarity = embed, min_similarity
        self.memory, self.new_keys = VectorMemory(capacity), itertools.count()
        self.answers: dict[int, str] = {}

    def ask(self, question: str, work_out: Callable[[str], str]) -> str:
        vector = self.embed(question)
        match = self.memory.search(vector, min_similarity=self.min_similarity)
        if match.found[0]:
            return self.answers[int(match.keys[0])]
        key = next(self.new_keys)
        self.answers[key] = work_out(question)
        for evicted in self.memory.add(key, vector):  # this keeps the two in step
            del self.answers[evicted]
        return self.answers[key]


if __name__ == "__main__":
    from sentence_transformers import SentenceTransformer

    cache = SemanticCache(SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode, capacity=2)
    for question in QUESTIONS:
        answer = cache.ask(question, lambda asked: f"the costly answer to {asked!r}")
        print(f"{question:36} {answer}; the cache holds {list(cache.answers)}")
