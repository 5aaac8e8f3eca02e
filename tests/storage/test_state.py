"""The state that each public class writes: what it names, how it is checked, and where its arrays may lie."""

import copy
import json
import pickle
import pickletools
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from kinds import KINDS, table

import sdrml
from sdrml.storage import container, tree

each_kind = pytest.mark.parametrize("name", KINDS)
DOCS = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))


def entries(node):
    """Each (dict, name) of the states in a file's structure, apart from the settings and the curves."""
    for name, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
        if isinstance(name, str) and not name.startswith("$") and name not in ("class", "state", "attributes"):
            yield node, name
        if isinstance(value, dict | list) and name not in ("settings", "history"):
            yield from entries(value)


@each_kind
def test_every_entry_is_documented_and_no_attribute_is_left_over(name):
    structure, tensors = tree.take_apart(KINDS[name].example())
    assert [entry for _, entry in entries(structure) if f"`{entry}`" not in DOCS] == []
    assert not re.search(r'"attributes": \{[^}]|"_', json.dumps(structure))
    assert all(re.fullmatch(r"state(\.\w+)+", tensor) for tensor in tensors)


@each_kind
def test_a_renamed_entry_or_a_reshaped_tensor_is_refused_on_loading(name, tmp_path):
    structure, tensors = tree.take_apart(KINDS[name].example())

    def check_refused(tensors):
        contents = container.Contents(container.FORMAT_VERSION, name, "{}", json.dumps(structure).encode(), tensors)
        container.write(tmp_path / "file", contents)
        with pytest.raises(sdrml.FileFormatError):
            sdrml.load(tmp_path / "file")

    for node, entry in list(entries(structure)):
        node["renamed"] = node.pop(entry)
        check_refused(tensors)
        node[entry] = node.pop("renamed")
    for tensor, array in tensors.items():
        check_refused(tensors | {tensor: array[None]})


@each_kind
def test_a_pickle_names_public_classes_only(name):
    steps = pickletools.genops(pickle.dumps(KINDS[name].example(), 2))
    named = [argument.split() for step, argument, _ in steps if step.name == "GLOBAL"]
    ours = [(module, cls) for module, cls in named if module.startswith("sdrml")]
    assert ours and all(cls in {"sdrml": sdrml, "sdrml.optim": sdrml.optim}[module].__all__ for module, cls in ours)


@each_kind
@pytest.mark.parametrize("mmap_mode", ["r", "r+", "c"])
def test_arrays_in_a_foreign_file_are_copied_before_the_first_write(name, mmap_mode, tmp_path):
    kind, path = KINDS[name], tmp_path / "file"
    joblib.dump(original := kind.example(), path)
    before, mapped = path.read_bytes(), joblib.load(path, mmap_mode)
    np.testing.assert_array_equal(kind.answer(mapped), kind.answer(original))
    np.testing.assert_array_equal(kind.answer_after_more(mapped), kind.answer_after_more(original))
    assert path.read_bytes() == before


def store_and_query(memory, sdr_id):
    memory.store(sdr_id, [1, 2, 3])
    return memory.query([1, 2]).ids.tolist()


def test_a_map_that_joblib_sends_to_a_worker_can_store():
    memory = sdrml.SDRMap(512, 4)
    with joblib.Parallel(2, backend="multiprocessing", max_nbytes=1000) as parallel:
        assert parallel(joblib.delayed(store_and_query)(memory, i) for i in (5, 6)) == [[5], [6]]
    assert memory.fill == 0


def test_read_only_buffers_of_a_pickle_are_left_alone():
    buffers = []
    data = pickle.dumps(sdrml.SDRMap(64, 4), 5, buffer_callback=buffers.append)
    frozen = [bytes(buffer) for buffer in buffers]
    assert store_and_query(pickle.loads(data, buffers=frozen), 9) == [9] and not any(frozen[0])


class Labelled(sdrml.Perceptron):
    def __init__(self, epochs=2, label="mine"):
        super().__init__(epochs)
        self.label, self._private = label, [1]


def test_a_subclass_and_added_attributes_come_along(tmp_path):
    model = Labelled().fit(*table(0))
    for restored in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert (type(restored), restored.label, restored._private) == (Labelled, "mine", [1])
        np.testing.assert_array_equal(restored.coef_, model.coef_)
    memory = sdrml.SDRMap(8, 1)
    memory.names = {1: "one", "$tensor": (2,)}
    memory.save(tmp_path / "map")
    assert sdrml.load(tmp_path / "map").names == memory.names


def test_scikit_learn_s_own_settings_are_saved(tmp_path):
    X, y = table(0)
    frame = pd.DataFrame(X, columns=list("abcdefghijklmnop"))
    with sklearn.config_context(enable_metadata_routing=True):
        ranker = sdrml.RankNet(epochs=1).set_fit_request(qid="query").set_score_request(qid=False)
    sdrml.save([ranker.fit(frame, y, y * 0), sdrml.FlyHash().set_output(transform="default")], tmp_path / "both")
    ranker, encoder = sdrml.load(tmp_path / "both")
    routing = ranker.get_metadata_routing()
    assert (routing.fit.requests["qid"], routing.score.requests["qid"]) == ("query", False)
    assert ranker.feature_names_in_.tolist() == list(frame) and encoder.__getstate__()["state"]["output"] == "default"
