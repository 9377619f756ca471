import ctypes
import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, INTEGERS, assert_ran, check, loose, needs_torch, sample, with_gradients

SHAPES = [
    (1, 1, 1),
    (1, 300, 70),
    (70, 300, 1),
    (70, 1, 45),
    (13, 7, 29),
    (131, 1001, 203),
    (1300, 9, 700),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("m", "k", "n"), SHAPES)
def test_mm_in_every_layout(m, k, n, dtype, mode):
    how = {"op": "aten::mm", "path": mode, "exact": dtype, **loose(dtype)}
    for a in (sample(m, k, dtype=dtype), sample(k, m, dtype=dtype).t()):
        for b in (sample(n, k, dtype=dtype).t(), sample(k, 2 * n, dtype=dtype)[:, n:]):
            check(torch.mm, a, b, **how)
    check(torch.mm, sample(m, 2 * k, dtype=dtype)[:, ::2], b[:, :1].expand(k, n), **how)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("beta", "alpha"), [(1, 1), (0, 1), (0.5, -2), (0, 3)])
def test_addmm_and_baddbmm(beta, alpha, dtype, mode):
    a, b = sample(3, 17, 40, dtype=dtype), sample(3, 40, 23, dtype=dtype)
    how = {"path": mode, "exact": dtype, **loose(dtype)}
    scales = {"beta": beta, "alpha": alpha}
    for shape in [(23,), (17, 1), (17, 23), ()]:
        c = sample(*shape, dtype=dtype) * (math.nan if beta == 0 else 1)
        check(lambda *x: torch.addmm(*x, **scales), c, a[0], b[0], op="aten::addmm", **how)
        check(lambda *x: torch.baddbmm(*x, **scales), c, a, b, op="aten::baddbmm", **how)
    check(torch.bmm, a, b[:1].expand(3, 40, 23), op="aten::bmm", **how)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("m", "k", "n"),
    [
        (12, 9001, 20),
        (70, 4100, 130),
        (39, 896, 515),
        (515, 300, 7),
        (900, 33, 17),
        (71, 800, 49),
        (530, 448, 324),
    ],
)
def test_products_that_are_transposed_or_cut_along_k(m, k, n, dtype, mode):
    # Small whole numbers make every sum exact, in any order.
    a, b, bias = (torch.randint(-2, 3, shape).to(dtype) for shape in [(m, k), (k, n), (n,)])
    for x in (a, a.t().contiguous().t()):
        for y in (b, b.t().contiguous().t()):
            check(torch.addmm, bias, x, y, op="aten::addmm", path=mode, exact=dtype, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int8, torch.int16, torch.int32, torch.int64])
@pytest.mark.parametrize("shape", [(3, 70), (70, 5), (9, 13), (33, 47), (130, 65), (9, 4, 35)])
def test_a_transposing_copy_is_exact(shape, dtype):
    x = sample(*shape, dtype=dtype)
    for target in [dtype, *FLOATS]:
        actual = x.npu().transpose(0, -1).to(target, memory_format=torch.contiguous_format)
        assert torch.equal(actual.contiguous().cpu(), x.transpose(0, -1).to(target))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("batch", "rows"), [(3, 2), (9, 5), (4, 70)])
def test_a_batch_that_shares_a_factor(batch, rows, dtype, mode):
    x = torch.randint(-2, 3, (batch, rows + 1, 300)).to(dtype)[:, 1:]
    shared = torch.randint(-2, 3, (45, 300)).to(dtype).expand(batch, -1, -1)
    how = {"op": "aten::bmm", "path": mode, "exact": dtype, "rtol": 0, "atol": 0}
    check(torch.bmm, x, shared.mT, **how)
    check(torch.bmm, shared, x.mT, **how)


def test_a_result_may_overwrite_a_factor(mode):
    a, b = sample(500, 500), sample(500, 500)
    expected = a.addmm(a, b)
    on_device = a.npu()
    on_device.addmm_(on_device, b.npu())
    torch.testing.assert_close(on_device.cpu(), expected, **loose(torch.float32))


def test_no_depth_gives_zeros(mode):
    check(torch.mm, sample(3, 0), sample(0, 5), op="aten::mm", path=mode)
    check(torch.addmm, sample(5), sample(3, 0), sample(0, 5), op="aten::addmm", path=mode)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_the_other_forms(dtype, mode):
    a, b = sample(3, 17, 40, dtype=dtype), sample(3, 23, 40, dtype=dtype).mT
    how = {"path": mode, "exact": dtype, **(loose(dtype) if dtype in FLOATS else {})}
    check(torch.bmm, a, b, op="aten::bmm", **how)
    check(lambda *x: torch.addbmm(*x, beta=2, alpha=3), b[0, 0], a, b, op="aten::addbmm", **how)
    check(torch.addmv, a[0, :, 0], a[0], b[0, :, 0], op="aten::addmv", **how)
    check(torch.dot, a[0, 0], b[0, :, 0], op="aten::dot", **how)
    check(lambda a, b: a.cross(b, 0), a[..., :23], b[:, :1], op="aten::linalg_cross", **how)


def test_integer_products_are_exact(mode):
    a, b = sample(20, 300, dtype=torch.int8), sample(300, 24, dtype=torch.int8)
    check(torch._int_mm, a, b, op="aten::_int_mm", path=mode)
    x, w = sample(2, 4, 9, 9, dtype=torch.int64) << 30, sample(6, 2, 3, 3, dtype=torch.int64)
    check(lambda x, w: F.conv2d(x, w, padding=1, groups=2), x, w, op="aten::convolution", path=mode)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(
    "shapes",
    [[(32, 16), (3, 16, 8)], [(3, 8, 16), (16, 32)], [(8, 32), (32, 16)], [(3, 8, 16), (3, 16, 8)]],
)
@needs_torch("2.9", "The CPU's _grouped_mm")
def test_grouped_mm(shapes, dtype, mode):
    a, b = (sample(*shape, dtype=dtype) for shape in shapes)
    offsets = [torch.tensor([8, 8, 32], dtype=torch.int32)] if min(a.dim(), b.dim()) == 2 else []
    how = {"op": "aten::_grouped_mm", "path": mode, **loose(dtype)}
    check(with_gradients(torch._grouped_mm), a, b, *offsets, **how)
    if offsets:
        with pytest.raises(RuntimeError, match=r"offs\[2\] is 64"):
            torch._grouped_mm(a.npu(), b.npu(), 2 * offsets[0].npu()).cpu()


@pytest.mark.parametrize(
    ("layer", "shapes"),
    [(F.linear, [(64, 160), (96, 160)]), (F.conv2d, [(1, 64, 18, 18), (48, 64, 3, 3)])],
)
def test_a_layer_sees_weights_that_were_written_through_their_pointer(layer, shapes, mode):
    x, weight, update = (sample(*shape) for shape in [*shapes, shapes[1]])
    weight, on_device = weight.npu(), x.npu()
    for _ in range(3):
        layer(on_device, weight)
    torch.npu.synchronize()
    ctypes.memmove(weight.data_ptr(), update.data_ptr(), update.nbytes)
    torch.testing.assert_close(layer(on_device, weight).cpu(), layer(x, update), **loose(x.dtype))
    assert_ran("aten::mm" if layer is F.linear else "aten::convolution", mode)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("depth", [0, 1, 5, 333])
def test_a_batch_of_dot_products(dtype, depth, mode):
    a, b = sample(70, 1, depth, dtype=dtype), sample(70, depth, 1, dtype=dtype)
    check(torch.bmm, a, b, op="aten::bmm", path=mode, exact=dtype, **loose(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("m", "k", "n"), [(1, 65536, 1), (3, 70001, 5), (16, 69633, 16)])
def test_a_deep_product_is_rounded_once(m, k, n, dtype, mode):
    # Sums of whole numbers are exact in any order.
    a, b = torch.randint(-2, 3, (m, k)).to(dtype), torch.randint(-2, 3, (k, n)).to(dtype)
    for left, right in itertools.product((a, a.T.contiguous().T), (b, b.T.contiguous().T)):
        check(torch.mm, left, right, op="aten::mm", path=mode, exact=dtype, rtol=0, atol=0)
