"""The base class of tests for torch_npu."""

import contextlib
import os
import random
import re
import unittest
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import expecttest
import torch

from torch_npu.testing._comparison import mismatches, rtol_mismatches
from torch_npu.testing.common_utils import set_npu_device


def run_tests() -> None:
    unittest.main()


class TestCase(expecttest.TestCase):
    precision = 1e-5
    exact_dtype = False
    maxDiff = None
    npu_device: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.npu_device = set_npu_device()

    def __getattr__(self, name: str) -> Any:
        """Provides `runTest`: pytest makes an instance for it, and a subclass may look it up."""
        return (lambda: None) if name == "runTest" else super().__getattribute__(name)

    def setUp(self) -> None:
        """Seeds PyTorch and `random`. As with the vendor, NumPy is not seeded."""
        seed = int(os.environ.get("SEED", "666"))
        torch.manual_seed(seed)
        random.seed(seed)

    def _fail_on(self, found: Iterator[str], message: str | None) -> None:
        for mismatch in found:
            self.fail(f"{mismatch} : {message}" if message else mismatch)

    def assertRtolEqual(
        self,
        x: Any,
        y: Any,
        prec: float = 1e-4,
        prec16: float = 1e-3,
        auto_trans_dtype: bool = False,
        message: str | None = None,
    ) -> None:
        self._fail_on(rtol_mismatches(x, y, prec, prec16, auto_trans_dtype), message)

    def assertEqual(
        self,
        x: Any,
        y: Any,
        prec: float | str | None = None,
        message: str | None = "",
        allow_inf: bool = False,
        exact_dtype: bool | None = None,
    ) -> None:
        if isinstance(prec, str):
            prec, message = None, prec
        prec = self.precision if prec is None else prec
        exact = self.exact_dtype if exact_dtype is None else exact_dtype
        self._fail_on(mismatches(x, y, prec, allow_inf, exact), message)

    def assertAlmostEqual(  # type: ignore[override]
        self,
        x: Any,
        y: Any,
        places: int | None = None,
        msg: str | None = None,
        delta: float | None = None,
        allow_inf: bool = False,
    ) -> None:
        self.assertEqual(x, y, 10**-places if places else delta, msg, allow_inf)

    def assertNotEqual(
        self, x: Any, y: Any, prec: float | str | None = None, message: str | None = ""
    ) -> None:
        if isinstance(prec, str):
            prec, message = None, prec
        if not (isinstance(x, torch.Tensor) and isinstance(y, torch.Tensor)):
            return super().assertNotEqual(x, y, message)
        prec = self.precision if prec is None else prec
        if not any(mismatches(x, y, prec, allow_inf=True, exact_dtype=False)):
            self.fail(f"the tensors are equal within {prec} : {message}")

    def assertTensorsSlowEqual(
        self, x: Any, y: Any, prec: float | None = None, message: str = ""
    ) -> None:
        self.assertEqual(x, y, prec, message)

    def assertObjectIn(self, obj: object, iterable: Iterable[object]) -> None:
        self.assertTrue(any(item is obj for item in iterable), "object not found in iterable")

    def genSparseTensor(
        self,
        size: Sequence[int],
        sparse_dim: int,
        nnz: int,
        is_uncoalesced: bool,
        device: str = "cpu",
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Returns a random COO tensor, and copies of its indices and values."""
        if nnz and not all(size[:sparse_dim]):
            raise RuntimeError(f"A tensor of the shape {size} has no room for {nnz} values.")
        repeats = 2 if is_uncoalesced else 1
        indices = (torch.rand(sparse_dim, nnz) * torch.tensor(size[:sparse_dim])[:, None]).long()
        values = torch.randn(repeats * nnz, *size[sparse_dim:])
        x = torch.sparse_coo_tensor(indices.repeat(1, repeats), values, list(size), device=device)
        x = x if is_uncoalesced else x.coalesce()
        return x, x._indices().clone(), x._values().clone()

    def safeCoalesce(self, t: torch.Tensor) -> torch.Tensor:
        """Coalesces `t`, and asserts that this gives what it does on the CPU."""
        coalesced, expected = t.coalesce(), t.cpu().coalesce()
        self.assertEqual(coalesced.indices().cpu(), expected.indices())
        self.assertEqual(coalesced.values().cpu(), expected.values())
        return coalesced

    def safeToDense(self, t: torch.Tensor) -> torch.Tensor:
        return self.safeCoalesce(t).to_dense()

    def assertExpectedRaises(
        self, exc_type: type[Exception], call_fn: Callable[..., object], *args: Any, **kwargs: Any
    ) -> None:
        """Passes the error's text to `assertExpected`, which a subclass has to define."""
        subname = kwargs.pop("subname", None)
        with self.assertRaises(exc_type) as caught:  # noqa: PT027
            call_fn(*args, **kwargs)
        self.assertExpected(str(caught.exception), subname)

    def assertExpectedStripMangled(self, s: str, subname: str | None = None) -> None:
        """Does so with a text, from which it first removes TorchScript's mangled names."""
        self.assertExpected(re.sub(r"__torch__\S+", "", s), subname)

    @contextlib.contextmanager
    def _warnings(self) -> Iterator[list[warnings.WarningMessage]]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            yield caught

    def assertWarns(self, call_fn: Callable[[], object], msg: str = "") -> None:  # type: ignore[override]
        with self._warnings() as caught:
            call_fn()
        self.assertTrue(caught, msg)

    def assertNotWarn(self, call_fn: Callable[[], object], msg: str = "") -> None:
        with self._warnings() as caught:
            call_fn()
        self.assertFalse(caught, msg)

    @contextlib.contextmanager
    def maybeWarnsRegex(self, category: type[Warning], regex: str = "") -> Iterator[None]:
        """Allows warnings that match in the block, and fails on any other."""
        with self._warnings() as caught:
            yield
        for warning in caught:
            expected = issubclass(warning.category, category) and re.match(
                regex, str(warning.message)
            )
            self.assertTrue(expected, f"Caught unexpected warning: {warning}")
