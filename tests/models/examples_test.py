import pickle
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from support import assert_ran, run_python

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _examples_are_importable(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


@pytest.mark.parametrize("compile_mode", ["jit", "precompiled"])
def test_the_cnn_learns_the_digits(compile_mode, tmp_path):
    arguments = EXAMPLES / "train_cnn.py", "--compile-mode", compile_mode
    result = run_python(*arguments, cwd=tmp_path, CARDLESS_FALLBACK="error")
    assert result.returncode == 0, result.stderr
    *_, trained, reloaded = map(float, re.findall(r"test accuracy ([\d.]+)%", result.stdout))
    assert reloaded == trained >= 95
    assert re.search(r"fallback +none", result.stdout)
    assert compile_mode == "jit" or re.search(r"jit +none", result.stdout)
    assert torch.load(tmp_path / "lenet.pt")["0.weight"].is_npu


def write_cifar(folder, binary):
    """Eight images for each file, whose brightness tells their class."""
    folder.mkdir(parents=True)
    labels = np.arange(8, dtype=np.uint8)
    pixels = np.repeat(labels[:, None] * 30, 3072, axis=1)
    for name in ("data_batch_1", "data_batch_2", "test_batch"):
        if binary:
            np.column_stack([labels, pixels]).tofile(folder / f"{name}.bin")
        else:
            (folder / name).write_bytes(pickle.dumps({b"data": pixels, b"labels": labels.tolist()}))


@pytest.mark.parametrize(("folder", "binary"), [("cifar-10-batches-py", False), (".", True)])
def test_cifar10_loads_in_either_version(folder, binary, tmp_path):
    from image_data import load_cifar10

    write_cifar(tmp_path / "my data" / folder, binary)
    train, test = load_cifar10(tmp_path / "my data")
    assert train.pixels.shape == (16, 3, 32, 32)
    assert test.labels.tolist() == list(range(8))
    torch.testing.assert_close(test.pixels.mean((1, 2, 3)), test.labels * 30 / 127.5 - 1)


def test_the_cnn_trains_on_cifar10(tmp_path):
    write_cifar(tmp_path / "data", binary=False)
    arguments = EXAMPLES / "train_cnn.py", "--cifar10", "data", "--epochs", 1
    result = run_python(*arguments, cwd=tmp_path, CARDLESS_FALLBACK="error")
    assert result.returncode == 0, result.stderr
    assert "Training on 16 images" in result.stdout


FLOAT_PIXELS = pickle.dumps({"data": np.zeros((1, 3072)), "labels": [0]})


@pytest.mark.parametrize(
    "content", [b"", b"not a pickle", pickle.dumps(print), FLOAT_PIXELS], ids=len
)
@pytest.mark.parametrize("binary", [False, True])
def test_a_damaged_batch_is_named(content, binary, tmp_path):
    from image_data import DataError, load_cifar10

    write_cifar(tmp_path / "data", binary)
    next((tmp_path / "data").glob("data_batch_2*")).write_bytes(content)
    with pytest.raises(DataError, match="data_batch_2"):
        load_cifar10(tmp_path / "data")
    with pytest.raises(DataError, match="does not have CIFAR-10's files"):
        load_cifar10(tmp_path)


def test_photos_open_as_they_look(tmp_path):
    from classify_photo import open_photo

    sideways = Image.Exif()
    sideways[0x0112] = 6
    Image.new("L", (40, 20), 128).save(tmp_path / "phone.JPG", exif=sideways)
    Image.new("I;16", (4, 4), 128 * 257).save(tmp_path / "deep.png")
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert open_photo(tmp_path / "phone.JPG").size == (20, 40)
    assert open_photo(tmp_path / "deep.png").getpixel((0, 0)) == (128, 128, 128)
    assert open_photo(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)
    (tmp_path / "notes.png").write_text("no image")
    with pytest.raises(SystemExit, match=r"cannot read .*notes\.png"):
        open_photo(tmp_path / "notes.png")


def test_the_npu_branch_runs_the_fused_operators(mode):
    import npu_branch

    npu_branch.test_the_npu_branch_matches_the_portable_one()
    for op in ("rms_norm", "rotary_mul", "swiglu"):
        assert_ran(f"npu::npu_{op}_backward", mode)
    assert_ran("npu::npu_fusion_attention_grad", mode)
