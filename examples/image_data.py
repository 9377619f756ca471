"""The data sets of train_cnn.py. Each loader gives the training and the test images."""

import pickle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import sklearn.datasets
import sklearn.model_selection
import torch
from numpy.typing import NDArray

CIFAR_SHAPE = (3, 32, 32)
CIFAR_PIXELS = 3 * 32 * 32


class Images(NamedTuple):
    pixels: torch.Tensor  # [count, channels, side, side], from -1 to 1
    labels: torch.Tensor


class DataError(Exception):
    """The folder does not hold CIFAR-10."""


def load_digits() -> tuple[Images, Images]:
    """The 1,797 handwritten digits that come with scikit-learn, from the UCI repository."""
    digits = sklearn.datasets.load_digits()
    pixels = torch.from_numpy(digits.images).float().unsqueeze(1) / 8 - 1
    labels = torch.from_numpy(digits.target)
    train, test = sklearn.model_selection.train_test_split(
        np.arange(len(labels)), test_size=0.2, stratify=digits.target, random_state=0
    )
    return Images(pixels[train], labels[train]), Images(pixels[test], labels[test])


def load_cifar10(folder: Path) -> tuple[Images, Images]:
    """From the unpacked archive, or from the folder that it was unpacked in."""
    folder = folder.expanduser()
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder; if it is the archive, unpack it")
    for place in (folder, *sorted(folder.glob("cifar-10-batches-*/", case_sensitive=False))):
        for suffix in ("", ".bin"):
            train = sorted(place.glob(f"data_batch_[1-5]{suffix}", case_sensitive=False))
            test = sorted(place.glob(f"test_batch{suffix}", case_sensitive=False))
            if train and test:
                return _read_batches(train), _read_batches(test)
    raise DataError(f"{folder} does not have CIFAR-10's files, data_batch_1 to 5 and test_batch")


def _read_batches(files: list[Path]) -> Images:
    pixels, labels = (np.concatenate(part) for part in zip(*map(_read_batch, files), strict=True))
    return Images(torch.from_numpy(pixels).float().div_(127.5).sub_(1), torch.from_numpy(labels))


def _read_batch(file: Path) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    try:
        if file.suffix:
            records = np.fromfile(file, np.uint8).reshape(-1, 1 + CIFAR_PIXELS)
            pixels, labels = records[:, 1:], records[:, 0]
        else:
            with file.open("rb") as stream:
                batch = _ArrayUnpickler(stream, encoding="latin1").load()
            batch = {key.decode() if isinstance(key, bytes) else key: batch[key] for key in batch}
            pixels, labels = batch["data"], np.array(batch["labels"])
        if labels.ndim != 1 or len(labels) == 0 or not np.isin(labels, range(10)).all():
            raise ValueError("it needs a list of labels from 0 to 9")
        if pixels.dtype != np.uint8 or pixels.shape != (len(labels), CIFAR_PIXELS):
            raise ValueError(f"it needs a row of {CIFAR_PIXELS} bytes for each label")
        return pixels.reshape(len(labels), *CIFAR_SHAPE), labels.astype(np.int64)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise DataError(f"{file} is not a batch of CIFAR-10: {error!r}") from error


class _ArrayUnpickler(pickle.Unpickler):
    """Builds arrays and nothing else, since a pickle can run any code."""

    def find_class(self, module: str, name: str) -> Any:
        is_array = name in ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")
        if (module.split(".")[0] == "numpy" and is_array) or (module, name) == (
            "_codecs",
            "encode",
        ):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it refers to {module}.{name}")
