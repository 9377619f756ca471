import math

import pytest
import torch
from support import DTYPES, FLOATS, check, has_torch, loose, sample, to_npu, with_gradients

import cardless

# One of each size, for operators that only move elements.
WORDS = [torch.bool, torch.bfloat16, torch.float32, torch.int64]


def check_plain(function, *arguments, op, **how):
    check(function, *arguments, op=f"aten::{op}", path="precompiled", **how)


def strided(*shape, dtype=torch.float32):
    """With gaps, and its dimensions reversed in memory."""
    return sample(*shape[::-1], 2, dtype=dtype)[..., 1].permute(*range(len(shape))[::-1])


def subscripts():
    rows, columns = torch.tensor([[3], [-4]]), torch.tensor([4, 0, -3], dtype=torch.int32)
    everything, mask = slice(None), sample(5, 6, dtype=torch.bool)
    return [
        (rows,),
        (rows, columns),
        (rows, everything, columns),
        (everything, rows, columns),
        (..., columns),
        (everything, mask),
        (mask[0, :4], everything, torch.tensor([2])),
        (columns[:0],),
    ]


@pytest.mark.parametrize("dtype", WORDS)
def test_subscripts(dtype, mode):
    def assign(x, key, values):
        x = x.clone()
        x[key] = values
        return x

    for x in (sample(4, 5, 6, dtype=dtype), strided(4, 5, 6, dtype=dtype)):
        for key in subscripts():
            check_plain(lambda x, key: x[key], x, key, op="index")
            check_plain(lambda x, on_host=key: x[on_host], x, op="index")
            values = sample(*x[key].shape, dtype=dtype)
            check_plain(assign, x, key, values, op="_index_put_impl_")
            assert torch.equal(assign(to_npu(x), key, 1).cpu(), assign(x, key, 1))


@pytest.mark.parametrize("dtype", WORDS)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_gathers_and_scatters(dim, dtype, mode):
    x, source = strided(5, 6, 7, dtype=dtype), sample(5, 6, 7, dtype=dtype)
    index = torch.rand(4, 5, 5).argsort(dim)
    narrow = index.int() if has_torch("2.8") else index  # Older CPU kernels take only int64.
    slices = torch.tensor([4, 9, 0, 9, 2])[::2]
    check_plain(lambda x, i: x.gather(dim, i), x, narrow, op="gather")
    check_plain(lambda x, i, s: x.scatter(dim, i, s), x, index, source, op="scatter")
    check_plain(lambda x, i: x.index_select(dim, i), x, slices, op="index_select")
    part = source.narrow(dim, 1, 3)
    check_plain(lambda x, i, s: x.index_copy_(dim, i, s), x, slices, part, op="index_copy_")
    check(lambda x, i: x.index_fill(dim, -i, 1), x, slices, op="aten::index_fill_", path=mode)
    check(lambda x, i: x.scatter_(dim, i, 1), x, index, op="aten::scatter_", path=mode)


@pytest.mark.parametrize("dtype", WORDS)
def test_flat_indices_and_masks(dtype, mode):
    x, index = strided(5, 6, dtype=dtype), torch.tensor([[29, 3], [-2, 7]])
    check_plain(torch.take, x, index, op="take")
    check_plain(torch.Tensor.put_, x, index, sample(4, dtype=dtype), op="put_")
    mask, source = sample(6, dtype=torch.bool), strided(6, 6, dtype=dtype)
    check_plain(torch.Tensor.masked_scatter_, x, mask, source, op="masked_scatter_")


@pytest.mark.parametrize("dtype", DTYPES)
def test_duplicates_accumulate(dtype, mode):
    x, source = strided(3, 4, dtype=dtype), sample(9, 4, dtype=dtype)
    rows = torch.randint(3, (9,))
    how = loose(dtype) if dtype in FLOATS else {}
    check_plain(lambda x, i, s: x.index_add(0, i, s), x, rows, source, op="index_add", **how)
    index = torch.randint(3, (9, 4))
    check_plain(lambda x, i, s: x.scatter_add(0, i, s), x, index, source, op="scatter_add", **how)
    check_plain(torch.index_put_, x, (rows,), source, True, op="_index_put_impl_", **how)


def test_halves_accumulate_in_float():
    ones = torch.ones(1024, dtype=torch.bfloat16, device="npu")
    assert ones[:1].index_add(0, torch.zeros(1024).long().npu(), ones).item() == 1024


@pytest.mark.parametrize("dtype", [torch.float32, torch.int16])
@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
@pytest.mark.parametrize("include_self", [False, True])
@pytest.mark.filterwarnings("ignore:index_reduce")
def test_reductions(include_self, reduce, dtype, mode):
    x, source, index = (
        strided(6, 3, dtype=dtype),
        sample(7, 3, dtype=dtype),
        torch.randint(5, (7, 3)),
    )
    if dtype.is_floating_point:
        source[1, 1] = math.nan
    forms = [(torch.scatter_reduce, index)] + [(torch.index_reduce, index[:, 0])] * (
        reduce != "sum"
    )
    for function, chosen in forms:
        arguments = (x, 0, chosen, source, reduce)
        actual = function(*to_npu(arguments), include_self=include_self).cpu()
        expected = function(*arguments, include_self=include_self)
        torch.testing.assert_close(actual, expected, equal_nan=True)


@pytest.mark.parametrize("shape", [(300, 700), (40, 50, 130), (90_000,)])
def test_threads_keep_the_order_of_duplicates(shape):
    source, index = sample(*shape), torch.randint(7, shape)
    for dim in range(len(shape)):
        for function in (torch.scatter, torch.scatter_add):
            arguments = (source, dim, index, source)
            assert torch.equal(function(*to_npu(arguments)).cpu(), function(*arguments))
        check_plain(torch.gather, source, dim, index, op="gather")


@pytest.mark.parametrize("shape", [(30_000, 3), (90, 700), (50, 60, 17)])
def test_whole_rows_on_threads(shape):
    x = sample(*shape)
    for dim in range(len(shape) - 1):
        index = torch.randint(7, (shape[dim],))
        check_plain(torch.index_select, x, dim, index, op="index_select")
        check_plain(torch.index_add, x, dim, index, x, op="index_add", rtol=0, atol=0)


def test_bools_as_values():
    x, index = torch.zeros(3, dtype=torch.bool), torch.tensor([1])
    assert x.npu().index_fill(0, index.npu(), True).tolist() == [False, True, False]


def test_gradients(mode):
    def pick(x, index):
        return x[index].index_select(1, index).gather(0, index.expand(2, 4))

    check_plain(with_gradients(pick), sample(3, 5), torch.tensor([2, 0, 2, 1]), op="index")


@pytest.mark.parametrize("bad", [77, -77, 2**62])
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, i: x[i], IndexError),
        (lambda x, i: x[i[:1], i], IndexError),
        (lambda x, i: x.index_put_((i, i), x[0].clone()), IndexError),
        (lambda x, i: x.index_select(0, i), IndexError),
        (lambda x, i: x.index_fill(0, i, 1), IndexError),
        (lambda x, i: x.index_copy(0, i, x), IndexError),
        (lambda x, i: x.index_add(0, i, x), RuntimeError),
        (lambda x, i: x.gather(1, i[None]), RuntimeError),
        (lambda x, i: x.scatter(1, i[None], x), RuntimeError),
        (lambda x, i: x.take(i), IndexError),
    ],
)
def test_a_bad_index_is_named(function, error, bad):
    with pytest.raises(error, match=f"index {bad} is out of bounds"):
        function(sample(2, 2).npu(), torch.tensor([0, bad]).npu()).cpu()


@pytest.mark.parametrize("shape", [(), (0, 3), (9,), (3, 1, 5), (70, 33, 41)])
def test_nonzero(shape, mode):
    x = strided(*shape).relu() if shape else torch.tensor(math.nan)
    check_plain(torch.nonzero, x, op="nonzero")
    for size in (2, 50):
        actual = torch.nonzero_static(to_npu(x), size=size, fill_value=-3)
        assert torch.equal(actual.cpu(), torch.nonzero_static(x, size=size, fill_value=-3))


def test_repeat_interleave(mode):
    repeats = torch.tensor([2, 0, 3], dtype=torch.int32)
    check_plain(torch.repeat_interleave, repeats, op="repeat_interleave")
    for wrong, size in [(-repeats, None), (-repeats, 5), (repeats, 4)]:
        with pytest.raises(RuntimeError, match="repeats"):
            torch.repeat_interleave(wrong.npu(), output_size=size).cpu()


def test_too_few_elements_for_a_mask():
    x = sample(4).npu()
    with pytest.raises(RuntimeError, match="number of ones in mask"):
        x.masked_scatter(torch.ones(4).bool().npu(), x[:3]).cpu()


@pytest.mark.parametrize("dtype", WORDS)
def test_rearranging(dtype, mode):
    for x in (strided(4, 5, 6, dtype=dtype), sample(3, 130, 101, dtype=dtype), sample(2, 0, 3)):
        for dims in [(0,), (-1,), (0, 2), (0, 1, 2)]:
            check_plain(torch.flip, x, dims, op="flip")
            check_plain(torch.roll, x, (7, -2, 1)[: len(dims)], dims, op="roll")
        check_plain(torch.roll, x, -11, op="roll")
        for diagonal in (0, 2, -3, 2**40):
            check_plain(torch.tril, x, diagonal, op="tril")
            check_plain(lambda x, d: x.clone().triu_(d), x, diagonal, op="triu_")


def test_trace(mode):
    check(torch.trace, strided(4, 6, dtype=torch.int8), op="aten::trace", path=mode)


def test_cat_promotes():
    pairs = [[sample(2, dtype=a), sample(1, dtype=b)] for a in DTYPES for b in DTYPES]
    check_plain(lambda pairs: [torch.cat(pair) for pair in pairs], pairs, op="cat")
    with pytest.raises(TypeError, match="can't be cast"):
        torch.cat([sample(2).npu()], out=torch.empty(2).long().npu())


def test_cat_keeps_channels_last():
    last, plain = sample(2, 4, 5, 3).permute(0, 3, 1, 2), sample(2, 3, 4, 5)
    cardless.reset_stats()
    for tensors in ([last, last[:, :2]], [last, plain], [last[:, :1]], [last, sample(0)]):
        assert torch.cat(to_npu(tensors), 1).stride() == torch.cat(tensors, 1).stride()
    assert cardless.stats()["fallback"] == {}


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int16])
@pytest.mark.parametrize("shape", [(300, 131), (9, 9001), (3, 40, 257)])
def test_long_rows_are_summed_in_groups_and_rounded_once(shape, dtype):
    x, source = sample(*shape, dtype=dtype), sample(*shape, dtype=dtype)
    dim = len(shape) - 2
    index = torch.randint(shape[dim] - 2, (shape[dim],))
    if dtype.is_floating_point:
        source[..., 1, -1] = math.nan
    exact = {"exact": dtype} if dtype in (torch.float16, torch.bfloat16) else {"rtol": 0, "atol": 0}
    check_plain(torch.index_add, x, dim, index, source, op="index_add", **exact)
    expanded = (index[:, None].expand(shape), source[..., :1].expand(shape))
    check_plain(torch.scatter_add, x, dim, *expanded, op="scatter_add", **exact)
    check_plain(torch.scatter, x, dim, *expanded, op="scatter")
    check_plain(torch.index_fill, x, dim, index, 3, op="index_fill_")
    check_plain(torch.index_select, source, dim, index, op="index_select")
    check_plain(torch.index_reduce, x, dim, index, source, "amin", op="index_reduce")
    index[-1] = shape[dim]
    with pytest.raises(RuntimeError, match="out of bounds"):
        torch.index_add(*to_npu((x, dim, index, source))).cpu()


def test_many_pairs_of_indices():
    x = sample(7, 11)
    rows, columns = torch.randint(-7, 7, (40_003,)), torch.randint(-11, 11, (40_003,))
    check_plain(lambda x, i, j: x[i, j], x, rows, columns, op="index")
    for bad in (11, -12, -(2**63)):
        columns[30_001] = bad
        with pytest.raises(IndexError, match=f"index {bad} is out of bounds for dimension 1"):
            x.npu()[rows.npu(), columns.npu()].cpu()


def test_masked_scatter_may_use_up_its_source():
    x, mask = sample(9), torch.arange(9) % 4 == 1
    check_plain(torch.masked_scatter, x, mask, sample(2), op="masked_scatter_")
    check_plain(torch.masked_scatter, x, mask & False, sample(0), op="masked_scatter_")
    with pytest.raises(RuntimeError, match="Number of elements of source"):
        torch.masked_scatter(*to_npu((x, mask, sample(1)))).cpu()


@pytest.mark.parametrize("shape", [(20_001, 3), (7, 301, 16), (300, 5, 2)])
def test_short_lines_keep_the_order_of_duplicates(shape):
    x = sample(*shape[:-1], shape[-1] + 2)
    source, index = sample(*shape), torch.randint(2, shape)
    exactly = {"rtol": 0, "atol": 0}
    for dim in range(len(shape)):
        check_plain(torch.gather, x, dim, index, op="gather")
        check_plain(torch.scatter, x, dim, index, source, op="scatter")
        check_plain(torch.scatter_add, x, dim, index, source, op="scatter_add", **exactly)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("width", [3, 37, 4096, 4097])
def test_a_scatter_along_rows_rounds_once(width, dtype):
    x, source = sample(9, width, dtype=dtype), sample(9, 1500, dtype=dtype)
    source[4, 7] = math.nan
    index = torch.randint(3, source.shape) * (width - 1) // 2
    check_plain(torch.scatter_add, x, 1, index, source, op="scatter_add", exact=dtype)


@pytest.mark.parametrize("dtype", WORDS)
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_cat_of_many_pieces(dim, dtype):
    def piece(size, make=sample, dtype=dtype):
        shape = [23, 19, 37]
        shape[dim] = size
        return make(*shape, dtype=dtype)

    pieces = [piece(size) for size in (33, 0, 40, 41, 32, 35, 64, 39, 50, 34, 47, 1, 36)]
    pieces += [piece(33, strided), piece(70).narrow(dim, 3, 35), piece(33, dtype=torch.bool)]
    pieces += [piece(34)[:1].expand_as(piece(34)), torch.empty(0, dtype=dtype), piece(38)]
    check_plain(torch.cat, pieces, dim, op="cat", rtol=0, atol=0)
