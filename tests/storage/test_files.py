import errno
import json
import os
import resource
import stat
import subprocess
import sys

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sdrml
from sdrml.storage import describe


@pytest.fixture
def saved(tmp_path):
    memory = sdrml.SDRMap(8, 2)
    memory.store([7], [1, 2, 3])
    memory.save(tmp_path / "map")
    return tmp_path / "map"


def test_it_is_a_safetensors_file_with_a_version(saved):
    with safe_open(saved, "np") as file:
        assert file.metadata()["format_version"] == "3" and file.get_tensor("state.table").shape == (28, 2)
        assert json.loads(file.get_tensor("structure").tobytes())["$object"]["class"] == "SDRMap"
    assert describe(saved) == {"kind": "SDRMap", "format_version": 3, "notes": {}}


def test_every_cut_and_every_changed_byte_is_refused(saved):
    whole = saved.read_bytes()
    for i in range(len(whole)):
        for damaged in (whole[:i], whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :]):
            saved.write_bytes(damaged)
            with pytest.raises(sdrml.FileFormatError):
                sdrml.load(saved)


def test_mmap_leaves_the_checksum_to_verify(saved):
    whole = bytearray(saved.read_bytes())
    whole[8 + int.from_bytes(whole[:8], "little")] ^= 1
    saved.write_bytes(whole)
    assert sdrml.load(saved, mmap=True).query([1, 2, 3]).ids.tolist() == [7]
    with pytest.raises(sdrml.FileFormatError, match="checksum"):
        sdrml.verify(saved)


def test_newer_and_foreign_files_are_named(saved):
    saved.write_bytes(saved.read_bytes().replace(b'"format_version":"3"', b'"format_version":"4"'))
    with pytest.raises(sdrml.FileFormatError, match="newer sdrml"):
        sdrml.load(saved)
    save_file({"w": np.zeros(3)}, saved)
    with pytest.raises(sdrml.FileFormatError, match="another program"):
        sdrml.load(saved)


def test_a_foreign_step_is_refused_and_the_old_file_stays(saved):
    with pytest.raises(TypeError, match="StandardScaler"):
        sdrml.save(make_pipeline(StandardScaler(), sdrml.Perceptron()), saved)
    sdrml.verify(saved)


def test_labels_of_any_type_survive(tmp_path):
    for y in (["a", "\ud800é"], np.array(["a", "b"], object), [True, False], [2**62, -1], [1.0, 2.0]):
        sdrml.NaiveBayes().fit(np.eye(2), y).save(tmp_path / "model")
        predicted = sdrml.load(tmp_path / "model").predict(np.eye(2))
        assert predicted.tolist() == list(y) and predicted.dtype == np.asarray(y).dtype


def test_a_full_disk_leaves_the_old_file(saved):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="cannot write"):
            sdrml.SDRMap(256, 8).save(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sdrml.load(saved).sdr_size == 8 and os.listdir(saved.parent) == ["map"]


def test_saving_keeps_the_mode_and_follows_a_link(saved):
    saved.chmod(0o640)
    (link := saved.with_name("link")).symlink_to(saved)
    sdrml.load(saved, mmap=True).save(link)
    assert link.is_symlink() and saved.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.geteuid() != 0, reason="only the superuser can give a file away")
def test_saving_keeps_the_owner_and_the_group(saved):
    os.chown(saved, 1234, 5678)
    sdrml.load(saved).save(saved)
    assert (saved.stat().st_uid, saved.stat().st_gid) == (1234, 5678)


def test_a_read_only_file_is_not_replaced(saved):
    saved.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        sdrml.SDRMap(16, 1).save(saved)
    assert sdrml.load(saved).sdr_size == 8


def test_a_folder_that_cannot_be_synced_does_not_fail_the_save(saved, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    sdrml.SDRMap(16, 1).save(saved)
    assert sdrml.load(saved).sdr_size == 16


def test_whatever_save_accepts_load_opens(saved):
    notes = {"text": "é" * (17 << 20)}
    sdrml.save(memory := sdrml.SDRMap(16, 1), saved, notes)
    assert describe(saved)["notes"] == notes
    with pytest.raises(TypeError, match="notes must be a dict"):
        sdrml.save(memory, saved, ["a"])
    memory.n_threads = "all"
    with pytest.raises(ValueError, match="could not be loaded again: n_threads"):
        memory.save(saved)
    assert sdrml.load(saved).sdr_size == 16


def test_a_hundred_kills_during_a_save_lose_nothing(saved):
    program = """
import os, signal, sys, time, sdrml
memory = sdrml.SDRMap(256, 16)
memory.store([7], [1, 2, 3])
sdrml.load(sys.argv[1])
for i in range(100):
    waiting, saved_once = os.pipe()
    if (child := os.fork()) == 0:
        while True:
            memory.save(sys.argv[1])
            os.write(saved_once, b".")
    os.read(waiting, 1)
    time.sleep(0.0001 * i)
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert sdrml.load(sys.argv[1]).query([1, 2, 3]).ids.tolist() == [7]
"""
    subprocess.run([sys.executable, "-c", program, saved], check=True)
    assert any(name.startswith(".sdrml-") for name in os.listdir(saved.parent)), "no kill landed inside a save"
