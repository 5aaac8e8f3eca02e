"""How records are compared: by the wording of their text, by its meaning, or by a vector that they hold."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from sdrml.cli.cleaning.embedding import embed_starts, embed_whole
from sdrml.cli.options import given
from sdrml.neighbours.keyed_memory import KeyedMemory
from sdrml.neighbours.text_memory import TextMemory
from sdrml.neighbours.vector_memory import VectorMemory


@dataclass(frozen=True)
class Comparison:
    """Each field is the option of that name, or None if it was not given. A saved memory keeps them in its notes."""

    text: list[str] | None = None
    vector: str | None = None
    embed: str | None = None
    ngram: int | None = None
    min_similarity: float | None = None
    recall: float | None = None
    capacity: int | None = None
    seed: int | None = None
    whole_texts: bool | None = None  # no option: `dedup` embeds all of a long text, and `index` only its start

    @classmethod
    def from_notes(cls, notes: dict[str, Any]) -> Self | None:
        return cls(**notes["comparison"]) if "comparison" in notes else None

    def as_notes(self) -> dict[str, Any]:
        return {"comparison": given(**dataclasses.asdict(self))}

    @property
    def by_wording(self) -> bool:
        return self.vector is None and self.embed is None

    @property
    def measure(self) -> str:
        """What a similarity is, in words."""
        if self.by_wording:
            return f"the Jaccard similarity of word {self.ngram}-grams"
        return f"the cosine of {self.embed} embeddings" if self.embed else f"the cosine of column {self.vector}"

    def completed(self) -> Self:
        """Checked, and with the library's defaults filled in."""
        if self.vector is not None and self.embed is not None:
            raise ValueError("--vector and --embed both give the vectors; choose one")
        if not self.text and self.vector is None:
            raise ValueError("name the column to compare with --text, or a column of embeddings with --vector")
        if self.ngram is not None and not self.by_wording:
            raise ValueError("--ngram does not apply to --vector or --embed")
        memory = self.new_memory(None)
        threshold = memory.DUPLICATE_SIMILARITY if self.min_similarity is None else self.min_similarity
        memory.audit(threshold)  # which refuses one that is out of range
        ngram, seed = getattr(memory, "ngram", None), self.seed or 0
        return dataclasses.replace(self, ngram=ngram, min_similarity=threshold, recall=memory.recall, seed=seed)

    def check_agrees(self, saved: Self, saved_in: object) -> None:
        """Refuse an option that was given, and differs from the saved one."""
        for name, value in given(**dataclasses.asdict(self)).items():
            if value != getattr(saved, name):
                made = f"{saved_in} was made {_spelled(name, getattr(saved, name))}"
                raise ValueError(f"{made}, and cannot go on {_spelled(name, value)}; leave it out, or start a new file")

    def new_memory(self, n_threads: int | None) -> KeyedMemory:
        settings = given(capacity=self.capacity, recall=self.recall, random_state=self.seed, n_threads=n_threads)
        return TextMemory(**settings, **given(ngram=self.ngram)) if self.by_wording else VectorMemory(**settings)

    def items(self, contents: Any) -> Any:
        """What a memory takes for the `contents` of some records."""
        if self.embed is None:
            return contents
        return (embed_whole if self.whole_texts else embed_starts)(self.embed, contents.to_pylist())


def _spelled(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return f"without {flag}"
    return "with " + " ".join(f"{flag} {each}" for each in (value if isinstance(value, list) else [value]))
