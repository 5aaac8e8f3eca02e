"""Real text embeddings for the benchmarks: all-MiniLM-L6-v2 on sentences from installed libraries' docstrings."""

import ast
import re
from pathlib import Path

import numpy as np
import scipy
import sklearn

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CACHE = Path(__file__).parent.parent / "build"


def sentences(n: int) -> list[str]:
    """The first n distinct sentences, in file order, so that topics drift."""
    found: dict[str, None] = {}
    for package in (sklearn, scipy, np):
        for path in sorted(Path(package.__file__).parent.rglob("*.py")):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    text = " ".join((ast.get_docstring(node) or "").split())
                    found.update(dict.fromkeys(re.findall(r"\b[A-Z][a-z]+ [a-z][A-Za-z ,'-]{25,160}\.", text)))
            if len(found) >= n:
                return list(found)[:n]
    return list(found)


def sentence_embeddings(n: int) -> tuple[list[str], np.ndarray]:
    texts, cached = sentences(n), CACHE / f"minilm-{n}.npy"
    if not cached.exists():
        import torch
        from transformers import AutoModel, AutoTokenizer

        tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
        vectors = np.empty((len(texts), 384), np.float32)
        for batch in np.array_split(np.argsort([len(text) for text in texts]), len(texts) // 64 + 1):
            tokens = tokenizer([texts[i] for i in batch], padding=True, return_tensors="pt")
            mask = tokens["attention_mask"][..., None]
            with torch.inference_mode():
                vectors[batch] = ((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)).numpy()
        CACHE.mkdir(exist_ok=True)
        np.save(cached, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return texts, np.load(cached)
