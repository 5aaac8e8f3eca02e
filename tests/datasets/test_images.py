import gzip

import numpy as np
import pytest

from sdrml.datasets import ReadError, read_samples, read_split

IMAGES, LABELS = np.arange(24).reshape(3, 2, 4), np.array([1, 3, 2])
BITS = np.random.default_rng(0).integers(0, 2, (2, 32, 32))
BITMAPS = "".join("".join("".join(map(str, row)) + "\n" for row in image) + f" {i}\n" for i, image in enumerate(BITS))


def idx(array, code=0x08, dtype="u1"):
    return bytes([0, 0, code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.astype(dtype).tobytes()


@pytest.mark.parametrize(("code", "dtype"), [(8, "u1"), (9, "i1"), (11, ">i2"), (12, ">i4"), (13, ">f4"), (14, ">f8")])
@pytest.mark.parametrize(("pack", "ending"), [(bytes, "-idx{}-ubyte.gz"), (gzip.compress, ".idx{}-ubyte")])
def test_idx_folders(tmp_path, code, dtype, pack, ending):
    for part in ("train", "t10k"):
        (tmp_path / f"{part}-images{ending.format(3)}").write_bytes(pack(idx(IMAGES, code, dtype)))
        (tmp_path / f"{part}-labels{ending.format(1)}").write_bytes(pack(idx(LABELS)))
    for data in read_split(tmp_path):
        assert (data.X.tolist(), data.y.tolist(), data.image_shape) == (
            IMAGES.reshape(3, 8).tolist(),
            [1, 3, 2],
            (2, 4),
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (idx(IMAGES)[:-1], "cut short"),
        (idx(IMAGES)[:9], "inside its header"),
        (idx(IMAGES) + b"x", "more follow"),
        (b"<html>Not found</html>", "web page"),
        (idx(IMAGES[:2]), "2 samples, but the labels have shape"),
        (b"\0\0\x08\x03" + b"\x00\x10\x00\x00" * 3, "the limit is"),
    ],
)
def test_bad_idx_files(tmp_path, content, message):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    (tmp_path / "train-labels-idx1-ubyte.gz").write_bytes(idx(LABELS))
    with pytest.raises(ReadError, match="train-images.*" + message):
        read_samples(tmp_path / "train-images-idx3-ubyte.gz")


def test_numpy_files(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, x_train=IMAGES, y_train=LABELS[:, None], X_test=IMAGES.reshape(3, 8), y_test=LABELS)
    train, test = read_split(path)
    assert train.X.tolist() == test.X.tolist() and train.y.tolist() == [1, 3, 2]
    np.save(tmp_path / "a.npy", IMAGES)
    assert read_samples(tmp_path / "a.npy").X.shape == (3, 8)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-1])
    with pytest.raises(ReadError, match="cut short"):
        read_samples(tmp_path / "a.npy")
    np.savez(path, images=IMAGES, y_test=LABELS)
    with pytest.raises(ReadError, match="but has images, y_test"):
        read_split(path)
    np.savez(path, X=IMAGES, y=LABELS.astype(object))
    with pytest.raises(ReadError, match="pickle"):
        read_samples(path)
    path.write_text("hello")
    with pytest.raises(ReadError, match="not a zip"):
        read_split(path)


@pytest.mark.parametrize(
    "text",
    [BITMAPS, BITMAPS.rstrip(), "A header 1995\n\nntot = 2\n" + BITMAPS, "\ufeff" + BITMAPS.replace("\n", " \r\n\r\n")],
)
def test_forms_of_bitmaps(tmp_path, text):
    (tmp_path / "digits").write_bytes(text.encode())
    data = read_samples(tmp_path / "digits")
    assert data.X.tolist() == BITS.reshape(2, -1).tolist() and data.y.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BITMAPS[:-36], "line 64: the last digit is cut short"),
        (BITMAPS[1:], r"line 1: .*\(31\)"),
        (BITMAPS[33:], "line 32"),
    ],
)
def test_bad_bitmaps(tmp_path, text, message):
    (tmp_path / "digits").write_text(text)
    with pytest.raises(ReadError, match=message):
        read_samples(tmp_path / "digits")
