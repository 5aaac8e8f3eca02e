"""DyadicMemory and TriadicMemory beside plain C loops, on one thread each, with codes of 10 bits in 1,000."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.compiled import compiled
from benchmarks.data import rng
from benchmarks.harness import Bench, Job
from sdrml import DyadicMemory, TriadicMemory, add_noise, random_codes
from sdrml._core.buffers import aligned_zeros
from sdrml.memory import dyadic_recall, triadic_recall

SIZE, LEN, ROW_BYTES = 1000, 10, 128
PLAIN = "plain C loop"

Loops = Callable[..., None]


def exact_share(expected: np.ndarray) -> Callable[[np.ndarray], float]:
    return lambda recalled: float((recalled == expected[: len(recalled)]).all(axis=1).mean())


def plain_query(loops: Loops, name: str, table: np.ndarray, n: int, cues: list[np.ndarray], answers: np.ndarray) -> Job:
    def query() -> np.ndarray:
        loops(name, table, n, *cues, out := np.empty_like(answers[:n]))
        return out

    return Job(query, n, exact_share(answers))


def compare_with_touching(bench: Bench, loops: Loops, name: str, rows: np.ndarray, races: dict[str, Any]) -> None:
    """How near the hardware's limit the races came. `rows` has the table rows of each item."""
    table, flat_rows = aligned_zeros((rows.max() + 1, ROW_BYTES), np.uint8), rows.astype(np.int32).ravel()
    table.fill(1)
    for work, race in races.items():
        arguments = "touch_rows", table, rows.size, flat_rows, int(work == "writes")
        limit = bench.time(Job(lambda arguments=arguments: loops(*arguments), len(rows)))["seconds"]
        share = limit / race["ours"]["seconds"]
        bench.figure(f"{name} {work}, against only touching their cache lines", f"{share:.0%} of {1 / limit:,.0f}/s")


def dyadic(bench: Bench, loops: Loops) -> None:
    n = bench.size(400_000)
    x, y = (random_codes(n, SIZE, LEN, rng) for _ in "xy")
    memory, table = (
        DyadicMemory(SIZE, SIZE, n_threads=1),
        aligned_zeros((SIZE * (SIZE - 1) // 2 * SIZE // 8,), np.uint8),
    )
    memory.store(x[: n // 4], y[: n // 4])
    noisy = exact_share(y)(memory.query(add_noise(x[: n // 4], SIZE, 0.3, rng)))
    bench.at_least(f"Dyadic, {n // 4:,} pairs: exact from 7 right bits and 3 wrong", noisy, 0.99)

    plain = Job(lambda: loops("dyadic_store", table, n, x, y), n)
    writes = bench.race("Dyadic writes", Job(lambda: memory.store(x, y), n), {PLAIN: plain}, 3, unit="pairs")
    plain = plain_query(loops, "dyadic_query", table, n // 100, [x], y)
    reads = bench.race("Dyadic reads", Job(lambda: memory.query(x), n, exact_share(y)), {PLAIN: plain}, 20, unit="cues")
    bench.at_least(f"Dyadic, {n:,} pairs in {memory.nbytes / 1e6:.0f} MB: exact", reads["ours"]["quality"], 0.999)
    low, high = (x[: n // 4, places] for places in np.triu_indices(LEN, 1))
    compare_with_touching(bench, loops, "Dyadic", high * (high - 1) // 2 + low, {"writes": writes, "reads": reads})


def triadic(bench: Bench, loops: Loops) -> None:
    n = bench.size(500_000)
    parts = {name: random_codes(n, SIZE, LEN, rng) for name in "xyz"}
    memory, table = TriadicMemory(SIZE, n_threads=1), aligned_zeros((SIZE**3 // 8,), np.uint8)
    plain = Job(lambda: loops("triadic_store", table, n, *parts.values()), n)
    ours = Job(lambda: memory.store(**parts), n)
    races = {"writes": bench.race("Triadic writes", ours, {PLAIN: plain}, 3, unit="triples")}
    for wanted in "zyx":
        cue = {name: codes[: n // 5] for name, codes in parts.items() if name != wanted}
        ours = Job(lambda cue=cue: memory.query(**cue), n // 5, exact_share(parts[wanted]))
        plain = plain_query(loops, f"triadic_query_{wanted}", table, n // 500, list(cue.values()), parts[wanted])
        race = bench.race(f"Triadic reads of {wanted}", ours, {PLAIN: plain}, 20, unit="cues")
        bench.at_least(f"Triadic, {n:,} triples: {wanted} exact", race["ours"]["quality"], 0.999)
        races.setdefault("reads", race)
    bench.figure("Triadic MB, once all three directions were asked", f"{memory.nbytes / 1e6:.0f}")

    def store_and_turn() -> None:
        memory.store(**parts)
        memory.query(x=parts["x"][0], z=parts["z"][0])
        memory.query(y=parts["y"][0], z=parts["z"][0])

    seconds = bench.time(Job(store_and_turn, n))["seconds"]
    ratio = races["writes"]["peers"][PLAIN]["seconds"] / seconds
    bench.figure("Triadic writes, with the copies for x and y", f"{1 / seconds:,.0f}/s, {ratio:.1f}x the {PLAIN}")
    rows = parts["x"][: n // 5, :, None] * SIZE + parts["y"][: n // 5, None]
    compare_with_touching(bench, loops, "Triadic", rows.reshape(len(rows), -1), races)


def capacity(bench: Bench) -> None:
    """Fill each memory until it fails, and set its recall beside the formula's."""
    pairs, triples = DyadicMemory(SIZE), TriadicMemory(SIZE)
    x, y, z = (random_codes(bench.size(2_600_000), SIZE, LEN, rng) for _ in "xyz")
    cues, n_stored = slice(bench.size(20_000)), 0
    for n in map(bench.size, (1_400_000, 1_700_000, 2_000_000)):
        pairs.store(x[n_stored:n], y[n_stored:n])
        measured, n_stored = exact_share(y)(pairs.query(x[cues])), n
        bench.figure(f"Dyadic, {n:,} pairs: exact", f"{measured:.2%} (formula {dyadic_recall(n, SIZE, SIZE):.2%})")
    n_stored = 0
    for n in map(bench.size, (2_000_000, 2_300_000, 2_600_000)):
        triples.store(x[n_stored:n], y[n_stored:n], z[n_stored:n])
        measured, n_stored = exact_share(z)(triples.query(x[cues], y[cues])), n
        bench.figure(f"Triadic, {n:,} triples: exact", f"{measured:.2%} (formula {triadic_recall(n, SIZE):.2%})")


def run(bench: Bench) -> None:
    loops = compiled("plain_loops.c")
    dyadic(bench, loops)
    triadic(bench, loops)
    capacity(bench)
