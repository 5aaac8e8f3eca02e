"""De-duplicating real text, beside the MinHash tools: the call and the whole command."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks import corpora, text_peers
from benchmarks.harness import THREADS, Bench, Job
from benchmarks.suites.commands import python
from sdrml import TextMemory

SCRIPT = """
import json, sys
from benchmarks.text_peers import PEERS
lines = open(sys.argv[1], "rb").readlines()
dropped = PEERS[sys.argv[2]]([json.loads(line)["body"] for line in lines]).tolist()
open(sys.argv[3], "wb").writelines(line for line, drop in zip(lines, dropped) if not drop)
open(sys.argv[4], "wb").writelines(line for line, drop in zip(lines, dropped) if drop)
"""


def made_up_texts(n_texts: int) -> list[str]:
    """For the quick mode, which fetches nothing. Every second text is the one before it with a word added."""
    words = np.random.default_rng(0).integers(0, 5000, (n_texts // 2, 40)).tolist()
    return [" ".join(map(str, row)) + ending for row in words for ending in ("", " again")]


def deduplicated(texts: list[str], recall: float = 0.99) -> tuple[np.ndarray, TextMemory]:
    memory = TextMemory(recall=recall, n_threads=THREADS)
    return memory.deduplicate(np.arange(len(texts)), texts).found, memory


def race(bench: Bench, name: str, texts: list[str], truth: np.ndarray, peers: Iterable[str]) -> str:
    """Time the whole job, and score the drops of each contestant. Returns the quickest peer."""
    drops = {}

    def job(contestant: str) -> Job:
        def share_found(dropped: np.ndarray) -> float:
            drops[contestant] = dropped
            return float(dropped[truth].mean())

        find = text_peers.PEERS.get(contestant, lambda texts: deduplicated(texts)[0])
        return Job(lambda: find(texts), len(texts), share_found)

    work = f"De-duplicate {len(texts):,} {name} ({sum(map(len, texts)) / 1e6:.0f} MB)"
    result = bench.race(work, job("sdrml"), {peer: job(peer) for peer in peers}, target=4, unit="texts")
    right = {contestant: float(truth[dropped].mean()) for contestant, dropped in drops.items()}
    bench.at_least(f"{name}: duplicates found, of {truth.sum():,}", result["ours"]["quality"], 0.999)
    bench.at_least(f"{name}: drops that are right", right.pop("sdrml"), 1)
    bench.figure(
        f"{name}: the peers' drops that are right", ", ".join(f"{p} {share:.1%}" for p, share in right.items())
    )
    dropped, memory = deduplicated(texts)
    sample = np.flatnonzero(~dropped)[:: max(len(memory) // 20_000, 1)]
    hash_bytes = 8 * np.mean([len(set(text_peers.ngrams(texts[i]))) for i in sample])
    beyond = memory.nbytes / len(memory) - hash_bytes
    bench.at_most(f"{name}: bytes per text, beyond its {hash_bytes:,.0f} of hashes", beyond, 700, ".0f")
    return str(result["best"])


def exact_drops(name: str) -> np.ndarray:
    cached = corpora.CACHE / f"{name}-duplicates.npy"
    if not cached.exists():
        np.save(cached, text_peers.exact(corpora.texts(name)))
    return np.load(cached)


def race_command(bench: Bench, texts: list[str], peer: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data, kept, removed = (Path(folder, f"{name}.jsonl") for name in ("data", "kept", "removed"))
        data.write_text("".join(json.dumps({"id": f"page/{i}", "body": text}) + "\n" for i, text in enumerate(texts)))
        ours = python(
            "-m", "sdrml", "dedup", data, "--text", "body", "--id", "id", "--kept", kept, "--removed", removed
        )
        script = python("-c", SCRIPT, data, peer, kept, removed)
        bench.race(f"`sdrml dedup` on {len(texts):,} JSON Lines", ours, {f"a script around {peer}": script}, target=3)


def run(bench: Bench) -> None:
    if bench.quick:
        texts = made_up_texts(1000)
        race_command(bench, texts, race(bench, "made-up texts", texts, text_peers.exact(texts), ["gaoya"]))
        return
    texts = corpora.texts("descriptions")
    race_command(bench, texts, race(bench, "descriptions", texts, exact_drops("descriptions"), text_peers.PEERS))
    for name, label in (("glosses", "glosses"), ("dictionary", "dictionary entries")):
        race(bench, label, corpora.texts(name), exact_drops(name), ["rensa", "gaoya", "FastSketchLSH"])
