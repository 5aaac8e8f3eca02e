"""TextMemory against plain Python sets."""

import re
import sys
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from twins import as_pairs

import sdrml
from sdrml import TextEncoder, TextMemory
from sdrml._core import text as text_module
from sdrml._core.text import as_texts, words_of
from sdrml.neighbours import text_index


def ngrams(text, n=3):
    words = words_of(text)
    return {tuple(words[i : i + n]) for i in range(max(len(words) - n + 1, 1))} if words else {text}


def jaccard(a, b):
    return np.float32(len(a & b) / len(a | b))


def similarity(first, second, ngram=3):
    memory = TextMemory(ngram=ngram)
    memory.add(0, first)
    return memory.search(second).similarities.sum()


def hashes(texts):
    return [part.tolist() for part in as_texts(texts).ngram_hashes(0, len(texts), 1)]


def edited(rng, n_texts, n_sources, n_words=40):
    """Texts of a small vocabulary, each some edits away from one of a few sources."""
    words = rng.integers(0, 30, (n_sources, n_words))[rng.integers(0, n_sources, n_texts)]
    words = np.where(rng.random(words.shape) < rng.random((n_texts, 1)) * 0.1, rng.integers(0, 30, words.shape), words)
    return [" ".join(map(str, row[: n_words - rng.integers(0, 4)])) for row in words.tolist()]


def templated(n_texts, n_own=6):
    return [
        "dear customer " + " ".join(f"same{j}" for j in range(36)) + "".join(f" own{i}x{j}" for j in range(n_own))
        for i in range(n_texts)
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't  re_use, 3.5%!", ["don", "t", "re_use", "3", "5"]),
        ("Große ﬁle \uff21\uff22 ΟΔΟΣ", ["grosse", "file", "ab", "οδοσ"]),
        ("cafe\u0301\u00a0café…x", ["café", "café", "x"]),
        ("東京にgo。ไทย", ["東", "京", "に", "go", "ไ", "ท", "ย"]),
        ("हिन्दी भाषा 한국어 말", ["हिन्दी", "भाषा", "한국어", "말"]),
        ("❤\ufe0f \ud800 \0", []),
    ],
)
def test_words(text, words):
    assert words_of(text) == words
    assert not words or hashes([text])[0] == hashes(words)[0]


@given(st.lists(st.text() | st.text("ab _.é\u0301ß東\u1100\u1161\u11a8ﷺ½", max_size=150), min_size=1))
def test_the_kernel_finds_the_words_that_python_does(texts):
    texts = [text + " end" for text in texts]
    assert hashes(texts) == [
        hashes([word for text in texts for word in words_of(text)])[0],
        [len(words_of(text)) for text in texts],
    ]


def test_every_character_that_merges_with_the_one_before_is_normalised_in_context():
    parts = (unicodedata.decomposition(chr(point)).split() for point in range(sys.maxunicode))
    seconds = {int(pair[1], 16) for pair in parts if len(pair) == 2 and not pair[0].startswith("<")}
    assert len(seconds) > 50 and not any(text_module._fold(point)[1] for point in seconds)


def test_ascii_words_are_those_of_a_regular_expression(rng):
    text = bytes(rng.integers(0, 128, 5000, np.uint8)).decode()
    assert hashes([text])[0] == hashes(re.findall(r"\w+", text.lower()))[0]


def test_a_long_text_is_normalised_in_pieces(rng):
    text = "".join(rng.choice(list("ab  ßﷺ東\u0301"), 20_000)) + " plain" * 1000 + "e\u0301" * 3000
    assert hashes([text])[0] == hashes(words_of(text))[0]


def test_hashes_never_change():
    assert as_texts("Saved files, and anextraordinarilylongword").ngram_hashes(0, 1, 3)[0].tolist() == [
        6270074448759109204,
        15462437934811441730,
    ]


def test_short_and_wordless_texts():
    assert similarity("Hello, world", "hello world!") == 1 and similarity("a b c", "a b c d") == 0.5
    assert similarity("a b", "b a") == similarity("a b", "a b c") == similarity("a", "a a") == 0
    assert similarity("", "") == similarity("?!", "?!") == 1
    assert similarity("", " ") == similarity("", "\0") == similarity("❤\ufe0f", "☺\ufe0f") == 0


def test_distinct_short_texts_are_never_duplicates():
    texts = [f"user {i}" for i in range(300_000)]  # hashes of 32 bits would make ten pairs of these equal
    assert not TextMemory().deduplicate(range(len(texts)), texts).found.any()


@pytest.mark.parametrize("n_words", [5, 64, 66, 67, 300, 40_000])
def test_similarity_is_exact(rng, n_words):
    first, second = edited(rng, 2, 1, n_words)
    for ngram in (1, 2, 3, 5):
        assert similarity(first, second, ngram) == jaccard(ngrams(first, ngram), ngrams(second, ngram))


@pytest.mark.parametrize(("k", "least"), [(5, None), (None, 0.3), (None, 0.5), (3, 0.8), (None, 1.0)])
def test_recall_1_is_brute_force(rng, k, least):
    texts = list({frozenset(ngrams(text)): text for text in edited(rng, 700, 25)}.values())
    memory, sets = TextMemory(recall=1), list(map(ngrams, texts))
    memory.add(range(len(texts) - 60), texts[:-60])
    for query, (keys, similarities) in zip(sets[-80:], memory.search(texts[-80:], k, least), strict=True):
        ranked = sorted((-jaccard(query, own), key) for key, own in enumerate(sets[:-60]))
        expected = [(key, -value) for value, key in ranked if -value >= np.float32(least or 1e-9)][:k]
        assert list(zip(keys, similarities, strict=True)) == expected


@pytest.mark.parametrize(("least", "recall"), [(0.5, 0.99), (0.64, 0.99), (0.8, 0.99), (0.9, 0.99), (0.5, 0.8)])
def test_matches_right_at_the_threshold_are_found_after_any_history(least, recall):
    words = [[f"w{i}x{j}" for j in range(50)] for i in range(3000)]
    texts, memory = [" ".join(own) for own in words], TextMemory(5000, recall, ngram=1)
    memory.add(range(-4000, 0), templated(4000))
    memory.add(range(3000), texts)
    memory.add(range(3000, 4000), [f"{texts[0]} {i}" for i in range(1000)])
    memory.remove(range(3000, 4000))
    found = memory.search([" ".join(own[: round(50 * least)]) for own in words], 1, least)
    assert found.keys.tolist() == np.flatnonzero(found.found).tolist()
    assert found.found.mean() >= recall and memory.audit(least) >= recall - 0.005
    assert recall > 0.9 or max(found.found.mean(), memory.audit(least)) < 0.95  # the audit sees real misses


def test_templated_texts_do_not_crowd_each_other_out():
    texts, memory = templated(12_000), TextMemory()  # any two have a similarity of 0.75
    assert not memory.deduplicate(range(len(texts)), texts).found.any()
    found = memory.search([text + " and more" for text in texts], 1, 0.8)
    assert found.keys.tolist() == list(range(len(texts)))


def test_chains_and_scans_and_batches_give_one_result(rng, monkeypatch):
    texts = edited(rng, 3000, 40)

    def run(step):
        memory = TextMemory(recall=0.3)
        parts = [memory.deduplicate(range(i, i + step), texts[i : i + step], 0.6) for i in range(0, 3000, step)]
        return [pairs for part in parts for pairs in as_pairs(part)]

    expected = run(3000)
    assert expected != as_pairs(TextMemory(recall=1).deduplicate(range(3000), texts, 0.6))
    for fewest_steps in (1, 10**9):
        monkeypatch.setattr(text_index, "FEWEST_STEPS", fewest_steps)
        monkeypatch.setattr(text_index, "STEP_COST", 10**9)
        assert run(100) == expected


def test_a_very_long_text():
    text, memory = " ".join(map(str, range(600_000))), TextMemory()
    result = memory.deduplicate(range(4), [text, "again " * 10**6, text + " more", "again again again"])
    assert result.keys.tolist() == [0, 1] and result.similarities.tolist() == [np.float32(599_998 / 599_999), 1]
    assert memory.audit() >= 0.95


def test_every_form_of_texts_gives_one_result():
    texts = ["naïve one", "", "two words", "東京"]
    column = pa.array(["before", *texts])[1:]
    forms = [tuple(texts), iter(texts), np.array(texts), pd.Series(texts), pd.Series(texts, dtype="category"), column]
    forms += [pa.chunked_array([column[:1], column[:0], column[1:]]), column.dictionary_encode()]
    for form in [*forms, pa.array(texts, pa.string_view()), pd.Series(texts, dtype="string[pyarrow]")]:
        np.testing.assert_array_equal(TextEncoder().encode(form), TextEncoder().encode(texts))


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (["a", None], r"X\[1\] is None, but a text must be a string"),
        (pa.array(["a", None]), r"X\[1\] is missing"),
        (pa.array([1, 2]), "type int64"),
        (b"ab", "not bytes"),
        (pd.DataFrame({"a": ["x", "y"], "b": ["x", "y"]}), "one column"),
    ],
)
def test_bad_texts_are_refused(X, message):
    memory = TextMemory()
    with pytest.raises((ValueError, TypeError), match=message):
        memory.add([1, 2], X)
    assert len(memory) == 0


def test_a_text_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(text_module, "MAX_TEXT_BYTES", 10)
    with pytest.raises(ValueError, match=r"X\[1\] has 11 bytes; the limit"):
        TextMemory().search(["short", "eleven long"])


def test_codes_overlap_as_texts_do():
    words = [f"w{i}" for i in range(400)]
    codes = TextEncoder().encode([" ".join(words[:200]), " ".join(words[10:210]), " ".join(words[200:]), "one", ""])
    assert (np.diff(codes) > 0).all() and codes.min() >= 0 and codes.max() < 2048
    near, far = sdrml.overlap(codes[0], codes[1:3])
    assert near >= 26 and far <= 3


def test_codes_feed_a_classifier(rng):
    from sklearn.pipeline import make_pipeline

    y = rng.integers(0, 3, 900)
    texts = [" ".join(map(str, rng.integers(40 * label, 40 * label + 60, 12))) for label in y]
    assert (
        make_pipeline(TextEncoder(), sdrml.SDRClassifier()).fit(texts[:700], y[:700]).score(texts[700:], y[700:]) > 0.95
    )
