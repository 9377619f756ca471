"""Huge indices and sizes, overlapping outputs and division by zero raise or give a value."""

import pytest
import torch
from torch.nn import functional

import torch_npu

aten, npu = torch.ops.aten, torch.ops.npu
pytestmark = pytest.mark.usefixtures("mode")

LEAST, MOST = -(2**63), 2**63 - 1
VAST = 2**40
NO_ROOM = "out of memory|overflow"


def ones(*shape, dtype=torch.float32):
    return torch.ones(shape, dtype=dtype, device="npu")


def ints(*values, dtype=torch.int64):
    return torch.tensor(values, dtype=dtype, device="npu")


def vast(*shape):
    """One element, repeated."""
    return ones().expand(shape)


def table(name, cases):
    return pytest.mark.parametrize(name, cases.values(), ids=cases.keys())


def assert_raises(message, function, *arguments):
    """At the call or at the next wait. The device works on."""

    def call_and_wait():
        function(*arguments)
        torch.npu.synchronize()

    with pytest.raises((RuntimeError, IndexError), match=message):
        call_and_wait()
    assert (ones(2) + 1).tolist() == [2, 2]


# Each takes a [3, 4] tensor and one index.
INDEXING = {
    "subscript": lambda x, i: x[i],
    "two subscripts": lambda x, i: x[i, i],
    "index_put": lambda x, i: x.index_put_((i,), ones(4), accumulate=True),
    "index_select": lambda x, i: x.index_select(0, i),
    "index_add": lambda x, i: x.index_add_(0, i, ones(1, 4)),
    "index_fill": lambda x, i: x.index_fill_(1, i, 0),
    "gather": lambda x, i: x.gather(1, i[None]),
    "scatter": lambda x, i: x.scatter_(0, i[None], 1.0),
    "take": lambda x, i: x.take(i),
    "embedding": lambda x, i: functional.embedding(i, x),
    "its gradient": lambda x, i: aten.embedding_dense_backward(x[:1], i, 3, -1, False),
    "embedding_bag": lambda x, i: functional.embedding_bag(i, x, ints(0)),
    "nll_loss": lambda x, i: functional.nll_loss(x[:1], i),
    "ctc_loss": lambda x, i: functional.ctc_loss(x[:, None], i, [3], [1]),
    "max_unpool": lambda x, i: aten.max_unpool2d(x[None, :1, :1], i[None, None], [2, 2]),
    "scatter_nd_update": lambda x, i: torch_npu.npu_scatter_nd_update_(x, i[None], ones(1, 4)),
    # These fall back, and the CPU's kernels would not look.
    "coo": lambda x, i: torch.sparse_coo_tensor(i[None], x[:1], x.shape).to_dense(),
    "csr": lambda x, i: torch.sparse_csr_tensor(ints(0, 1), i, ones(1), [1, 3]) @ x,
    "csr's rows": lambda x, i: torch.sparse_csr_tensor(i.repeat(2), ints(0), ones(1), [1, 3]) @ x,
    "bsc": lambda x, i: torch.sparse_bsc_tensor(ints(0, 1), i, x[None], [6, 4]).to_dense(),
    "segment_reduce": lambda x, i: torch.segment_reduce(x, "sum", offsets=i.repeat(2)),
    "coo_to_csr": lambda _, i: torch._convert_indices_from_coo_to_csr(i, 3),
    "csr_to_coo": lambda _, i: torch._convert_indices_from_csr_to_coo(i.repeat(2), ints(0)),
}


@table("function", INDEXING)
@pytest.mark.parametrize("index", [2**31, 2**32, 2**62, MOST, LEAST])
def test_a_huge_index_is_named(function, index):
    assert_raises(str(index), function, ones(3, 4), ints(index))


TOO_LARGE = {
    "repeat_interleave": (NO_ROOM, lambda: ints(MOST, MOST).repeat_interleave(ints(MOST, MOST))),
    "bincount": (NO_ROOM, lambda: ints(2**62).bincount()),
    "histc": (NO_ROOM, lambda: ones(2).histc(2**62)),
    "arange": (NO_ROOM, lambda: torch.arange(LEAST, MOST, device="npu")),
    "eye": (NO_ROOM, lambda: torch.eye(2**32, device="npu")),
    "tril_indices": (NO_ROOM, lambda: torch.tril_indices(MOST, MOST, MOST, device="npu")),
    "interpolate": (NO_ROOM, lambda: functional.interpolate(ones(1, 1, 2, 2), [2**32, 2**32])),
    "multinomial": (NO_ROOM, lambda: ones(2).multinomial(2**62, replacement=True)),
    "cat": (NO_ROOM, lambda: torch.cat([ones(0, 2**62)] * 2, 1)),
    "softmax": (NO_ROOM, lambda: vast(2**50).softmax(0)),
    "log_softmax": (NO_ROOM, lambda: vast(2**50).log_softmax(0)),
    "renorm": (NO_ROOM, lambda: vast(2, 2**50).renorm(2, 0, 1)),
    "weight_norm": (NO_ROOM, lambda: aten._weight_norm_interface(vast(2, 2**50), ones(2, 1))),
    "batch_norm": (
        NO_ROOM,
        lambda: aten.native_batch_norm(vast(2**50, 2), None, None, None, None, True, 0.1, 1e-5),
    ),
    "pad": ("too large", lambda: functional.pad(ones(1, 2), [MOST, MOST], "replicate")),
    "reshape_alias": ("never that large", lambda: aten._reshape_alias(ones(2), [2**28], [1]).sum()),
    "topk": ("out of range", lambda: ones(2).topk(MOST)),
    "dilation": (
        "dilation",
        lambda: functional.conv1d(ones(1, 1, 4), ones(1, 1, 2), dilation=MOST),
    ),
    "keys": (
        f"{VAST} keys",
        lambda: aten._scaled_dot_product_fused_attention_overrideable(
            ones(1, 1, 2, 0), ones(1, 1, VAST, 0), ones(1, 1, VAST, 0)
        ),
    ),
    "weights": (
        "4294967297",
        lambda: npu.npu_grouped_matmul(
            [ones(2, 0)], [ones(2**32 + 1, 0, 2)], group_list=ints(2), group_type=0, split_item=3
        ),
    ),
}


@table(("message", "function"), TOO_LARGE)
def test_a_huge_size_raises(message, function):
    assert_raises(message, function)


def attend_to_nothing():
    x = ones(VAST, 1, 0, 4)
    return npu.npu_fusion_attention(x, x, x, 1, "BNSD")[0]


def cache_nothing():
    cache = ones(1, 1, VAST, 0)
    return npu.npu_scatter_pa_cache(ones(1, VAST, 0), ints(0), key_cache=cache)


def quantize_nothing():
    cache, updates = ones(1, VAST, 1, 0, dtype=torch.int8), ones(1, VAST, 1, 0, dtype=torch.half)
    return npu.npu_quant_scatter(cache, ints(0), updates, ones(1))


def multiply_nothing():
    x, weight = ones(2**62, 0, dtype=torch.int8), ones(1, 0, 0, dtype=torch.int8)
    options = {"group_list": ints(2**62), "group_type": 0, "split_item": 3, "output_dtype": 3}
    return npu.npu_grouped_matmul([x], [weight], **options)[0]


EMPTY = {
    "unique": ((0, VAST), lambda: ones(0, VAST).unique(dim=0)),
    "sort": ((VAST, 0), lambda: ones(VAST, 0).sort().values),
    "cumsum": ((VAST, 0), lambda: ones(VAST, 0).cumsum(1)),
    "cdist": ((VAST, 0), lambda: torch.cdist(ones(VAST, 0), ones(0, 0), p=1)),
    "eye": ((0, MOST), lambda: torch.eye(0, MOST, device="npu")),
    "convolution": (
        (1, 0, VAST),
        lambda: aten.convolution(
            ones(1, 1, 1), ones(1, 0, VAST), None, [1], [0], [1], True, [0], 1
        ),
    ),
    "attention": ((VAST, 1, 0, 4), attend_to_nothing),
    "paged cache": ((1, 1, VAST, 0), cache_nothing),
    "quant_scatter": ((1, VAST, 1, 0), quantize_nothing),
    "grouped_matmul": ((2**62, 0), multiply_nothing),
}


@table(("shape", "function"), EMPTY)
def test_the_huge_dimensions_of_an_empty_tensor_take_no_time(shape, function):
    assert function().shape == shape
    torch.npu.synchronize()


# Each takes 0, 1, ... 7.
OVERLAPPING = {
    "shifted": lambda x: torch.add(x[:-1], 1, out=x[1:]),
    "expanded": lambda x: x[:1].expand(8).add_(x.clone()),
    "cat": lambda x: torch.cat([x[:4], x[:4]], out=x),
    "gather": lambda x: torch.gather(x, 0, x.clone(), out=x),
    "into its index": lambda x: x.scatter_(0, x, x.clone()),
    "index_add": lambda x: x.index_add_(0, ints(0, 1), x[:2]),
}


@table("function", OVERLAPPING)
def test_an_overlapping_output_raises(function):
    x = torch.arange(8, device="npu")
    assert_raises("single memory location", function, x)
    assert x.tolist() == list(range(8))


# Each takes a [2, 2] tensor, and `out`.
ALIASED = {
    "mm": lambda x, out: torch.mm(x, x, out=out),
    "cumsum": lambda x, out: torch.cumsum(x.T, 0, out=out),
    "softmax": lambda x, out: torch.softmax(x.T, 1, out=out),
    "triu": lambda x, out: torch.triu(x.T, out=out),
    "sort": lambda x, out: torch.sort(x.T, out=(out, x.long())).values,
}


@table("function", ALIASED)
def test_an_output_that_is_the_input_gets_the_right_values(function):
    x = torch.tensor([[4.0, 3.0], [2.0, 1.0]])
    on_device = x.npu()
    torch.testing.assert_close(function(on_device, on_device).cpu(), function(x, x.clone()))


# With what each gives for the least integer over -1, whose quotient wraps around.
DIVISIONS = {
    "floor_divide": (torch.floor_divide, True),
    "trunc": (lambda a, b: torch.div(a, b, rounding_mode="trunc"), True),
    "remainder": (torch.remainder, False),
    "fmod": (torch.fmod, False),
}


@table(("divide", "is_quotient"), DIVISIONS)
@pytest.mark.parametrize("dtype", [torch.int8, torch.int32, torch.int64], ids=str)
def test_integer_division_does_not_trap(divide, is_quotient, dtype):
    least = torch.iinfo(dtype).min
    x = ints(least, least, dtype=dtype)
    for zero in (0, ints(1, 0, dtype=dtype)):
        assert_raises("ZeroDivisionError", divide, x, zero)
    for minus_one in (-1, ints(-1, -1, dtype=dtype)):
        assert divide(x, minus_one).tolist() == [least if is_quotient else 0] * 2


def test_other_quotients_do_not_trap():
    assert ints(0, LEAST).gcd(ints(0, -1)).tolist() == [0, 1]
    assert ints(0, LEAST).lcm(ints(0, -1)).tolist() == [0, LEAST]
    assert ints(0, 2).pow(ints(-1, LEAST)).tolist() == [0, 0]
    assert (ints(1, -1) / 0).tolist() == [torch.inf, -torch.inf]
    assert ints(1, 2, 3).roll(LEAST).tolist() == [3, 1, 2]
    assert functional.avg_pool2d(ints([[LEAST]]), 1, divisor_override=-1).item() == LEAST


# Each takes a [1, 2, 2, 2] tensor.
ZERO_DIVISORS = {
    "stride": ("stride", lambda x: aten.max_pool2d_with_indices(x, [1], [0])),
    "kernel": ("kernel_size", lambda x: aten.col2im(x[0], [1, 2], [0, 0], [1, 1], [0, 0], [1, 1])),
    "divisor": ("divisor", lambda x: functional.avg_pool2d(x.long(), 1, divisor_override=0)),
    "step": ("step", lambda x: aten.unfold_backward(x, [1, 2, 2], 2, 1, 0)),
    "groups": ("groups", lambda x: aten.convolution(x, x, None, [1], [0], [1], False, [0], 0)),
    "shuffle": ("groups", lambda x: aten.channel_shuffle(x, 0)),
    "group_norm": ("groups", lambda x: aten.native_group_norm(x, None, None, 1, 2, 4, 0, 1e-5)),
    "heads": ("head_num", lambda x: npu.npu_fusion_attention(x, x, x, 0, "BNSD")),
    "block": ("block_size", lambda x: npu.npu_dynamic_mx_quant(x, block_size=0)),
    "experts": ("group_count", lambda x: npu.npu_moe_gating_top_k(x[0, 0], 1, group_count=0)),
}


@table(("message", "function"), ZERO_DIVISORS)
def test_an_argument_that_divides_may_not_be_zero(message, function):
    assert_raises(message, function, ones(1, 2, 2, 2))


def test_a_tensor_whose_storage_has_shrunk_raises():
    x = ones(2**20)
    x.untyped_storage().resize_(16)
    for use in (x.sum, x.zero_, x.cpu):
        assert_raises("resized to 16", use)
    assert x[:4].tolist() == [1] * 4


def test_values_that_would_crash_the_cpus_kernels_raise():
    assert_raises("infs or NaNs", torch.linalg.eigvals, ones(4, 4) * torch.inf)
    assert_raises("decrease", lambda: torch.segment_reduce(ones(3), "sum", offsets=ints(2, 0)))


def test_an_output_may_not_be_none():
    with pytest.raises(RuntimeError, match="expected a tensor for `key_cache`"):
        npu.npu_scatter_pa_cache(ones(1, 1, 1), ints(0), key_cache=None)


@torch.inference_mode()  # Autograd would refuse the list first.
def test_a_short_list_is_not_read_past_its_end():
    x = ones(1, 1, 1)
    arguments = (x, x, x, [1], [1], [0], [1], False, [0], 1, [True])
    assert_raises("output_mask", aten.convolution_backward, *arguments)
