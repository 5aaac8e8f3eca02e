"""Which column is the label, and which an id."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sdrml.datasets import ReadError, read_samples

INPUTS = Path(__file__).parent.parent / "inputs"


@pytest.fixture
def read(tmp_path):
    def read(table, header=True, **options):
        pd.DataFrame(table).to_csv(tmp_path / "data.csv", index=False, header=header)
        return read_samples(tmp_path / "data.csv", **options)

    return read


@pytest.mark.parametrize("n_rows", [1, 3, 200])
@pytest.mark.parametrize("place", [0, -1])
def test_a_square_image_and_one_more_column(read, mnist, n_rows, place):
    X, y = mnist[0][:n_rows], mnist[1][:n_rows]
    data = read(np.column_stack([y, X] if place == 0 else [X, y]), header=False)
    assert data.X.tolist() == X.tolist() and data.y.tolist() == y.tolist()


@pytest.mark.parametrize("place", [0, -1])
def test_small_images_whose_corner_is_not_always_blank(read, digits, place):
    X, y = digits
    assert read(np.column_stack([y, X] if place == 0 else [X, y]), header=False).y.tolist() == y.tolist()


def test_a_sorted_label_beside_a_photograph_is_not_mistaken_for_background(read, rng):
    y = np.arange(1400) // 700
    assert read(np.column_stack([rng.integers(0, 256, (1400, 64)), y]), header=False).y.tolist() == y.tolist()


def test_the_single_column_that_looks_like_classes(read, rng):
    y, noise = np.arange(60) % 3, rng.random((60, 2))
    amid = {"a": noise[:, 0], "b": y, "c": noise[:, 1]}
    assert read(amid, header=False, n_features=2).y.tolist() == y.tolist() and read(amid, header=False).y is None
    assert read({"a": noise[:, 0], "b": y}, header=False).y.tolist() == y.tolist()
    assert read({"a": noise[:, 0], "kind": np.array(list("xyz"))[y]}).label_column == "kind"
    assert read({"class": y, "target": y % 2, "a": noise[:, 0]}).label_column == "target"
    assert read({"a": noise[:, 0], "rooms": y}).y is None  # as in a test file


def test_a_sorted_label_is_a_candidate_although_its_first_rows_are_alike(read, rng):
    table = {"a": rng.random(3000), "side": np.array(["L", "R"] * 1500), "outcome": np.arange(3000) // 1500}
    with pytest.raises(ReadError, match="label='side', label='outcome'"):
        read(table)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("label_vs_text_feature.csv", "label='side', label='Outcome'"),
        ("label_last_integers.csv", "label=0, .*label=5"),
        ("label_vs_name.csv", r"column 1 \(name\) looks like an id"),
        ("id_then_label_train.csv", "column 1 looks like an id.*id_column=0"),
    ],
)
def test_a_doubt_is_an_error_that_gives_the_choices(name, message):
    with pytest.raises(ReadError, match=message):
        read_samples(INPUTS / name)


@pytest.mark.parametrize("name", ["id", "doc_id", "user_id", "PassengerId", "movieId", "idx", "Order ID", "index"])
def test_an_id_by_its_name(read, name):
    table = {"a": [0.5, 1.5], name: [7, 7]}
    with pytest.raises(ReadError, match=f"{name}.* looks like an id"):
        read(table)
    assert read(table, features=[name]).X.tolist() == [[0.5, 7], [1.5, 7]]
    assert read(table, id_column=1).ids.tolist() == ["7", "7"] and read(table, ignore=[-1]).X.shape == (2, 1)


def test_an_id_by_its_values(read, rng):
    noise = rng.random(50)
    for ids in (np.arange(50) + 1, rng.permutation(50), rng.integers(10**10, 10**11, 50)):
        with pytest.raises(ReadError, match="column 2 .* looks like an id"):
            read({"a": noise, "n": ids})
    ordinary = {"income": rng.lognormal(11, 1, 50).astype(int), "acid": noise, "humid": noise, "VALID": noise}
    assert read(ordinary).X.shape == (50, 4)


def test_every_column_option_takes_a_name_or_a_position(read):
    table = {"k": ["007", "8"], "a": [1, 2], "b": [3, 4], "2020": [5, 6]}
    by_name = read(table, label="2020", id_column="k", columns=["B", "a"])
    by_position = read(table, label=3, id_column=0, columns=[2, 1])
    for data in (by_name, by_position):
        assert (data.X.tolist(), data.y.tolist(), data.ids.tolist()) == ([[3, 1], [4, 2]], [5, 6], ["007", "8"])
