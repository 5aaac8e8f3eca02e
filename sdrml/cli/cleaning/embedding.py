"""Turn texts into vectors with a sentence-transformers model, which reads only a few hundred words at a time."""

import functools
from typing import Any

import numpy as np


def embed_starts(name: str, texts: list[str]) -> np.ndarray:
    """A vector for as much of each text as the model reads."""
    return np.asarray(_model(name).encode(texts, show_progress_bar=False))


def embed_whole(name: str, texts: list[str]) -> np.ndarray:
    """A vector for all of each text, so that two with the same long opening are not taken for copies.

    A long text is read in pieces. The plain sum of their vectors would make all long texts on one topic alike. So the
    signs of each piece's vector are first flipped by a pattern that belongs to its place in the text. Pieces at
    different places are then nearly at right angles, and the cosine of two texts is about the mean cosine of their
    first pieces, their second pieces and so on, weighted by length.
    """
    pieces = [
        (row, place, piece) for row, text in enumerate(texts) for place, piece in enumerate(_pieces(_model(name), text))
    ]
    vectors = embed_starts(name, [piece for _, _, piece in pieces])
    result = np.zeros((len(texts), vectors.shape[-1]), np.float32)
    for (row, place, piece), vector in zip(pieces, vectors, strict=True):
        weight = np.sqrt(len(piece)) / (np.linalg.norm(vector) or 1)
        result[row] += _signs(place, len(vector)) * vector * weight
    return result


def _pieces(model: Any, text: str) -> list[str]:
    """Cut a text where the model's tokenizer would."""
    most_tokens = model.max_seq_length
    if not most_tokens or len(text.encode()) < most_tokens / 2:  # a token takes at least a byte
        return [text]
    cut = model.tokenizer(
        text, truncation=True, max_length=most_tokens, return_overflowing_tokens=True, return_offsets_mapping=True
    )
    ends = [max(end for _, end in offsets) for offsets in cut["offset_mapping"][:-1]]
    return [text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True)]


def _signs(place: int, n_features: int) -> np.ndarray:
    """The first piece keeps its signs, so a short text gets the model's own vector. Saved states rely on these."""
    if place == 0:
        return np.ones(n_features, int)
    is_flipped = np.random.SeedSequence(place).generate_state(n_features) % 2 == 1
    return np.where(is_flipped, -1, 1)


@functools.cache
def _model(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar
    except ImportError as error:
        raise ImportError(f"--embed needs sentence-transformers: pip install 'sdrml[embed]' ({error})") from None
    disable_progress_bar()
    try:
        return SentenceTransformer(name)
    except (OSError, ValueError) as error:
        raise ValueError(f"--embed {name}: no model could be loaded from that hub name or folder ({error})") from None
