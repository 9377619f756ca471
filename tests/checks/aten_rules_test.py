"""What the card's kernels for PyTorch's own operators refuse, and what only they accept."""

import contextlib
import warnings

import pytest
import torch
import torch.nn.functional as F
from support import run_script

import cardless
from cardless._checks.call_facts import parse_dtypes
from torch_npu._rules import kernel_dtypes, wording

HALF, BFLOAT, FLOAT, DOUBLE = torch.float16, torch.bfloat16, torch.float32, torch.float64
BYTE, INT, LONG, COMPLEX = torch.uint8, torch.int32, torch.int64, torch.complex64


def ones(*shape, dtype=FLOAT):
    return torch.ones(shape, dtype=dtype).npu()


def backward_of(function, x):
    function(x.requires_grad_()).abs().sum().backward()
    return x.grad


@contextlib.contextmanager
def no_findings():
    before = cardless.findings()
    yield
    assert cardless.findings() == before


def test_the_table_names_only_what_the_schemas_have():
    for row in {row for rows in kernel_dtypes.table().values() for row in rows}:
        assert parse_dtypes(row.on_a2)
        assert row.source
        for chip in wording.FAMILIES:
            assert row.accepted_on(chip) or row.changes_on(chip) == "none"
        for op, _, overload in (name.partition(".") for name in row.operators.split()):
            packet = getattr(torch.ops.aten, op)
            names = {"promoted", "result"}
            for each in [overload] if overload else packet.overloads():
                names |= {argument.name for argument in getattr(packet, each)._schema.arguments}
            assert names.issuperset(f"{row.arguments} {row.same}".split()), row


REFUSED = {
    "aclnnMatmul.*`self` is int64": lambda: ones(2, 2, dtype=LONG) @ ones(2, 2, dtype=LONG),
    "aclnnMm.*`self` is float64": lambda: ones(2, 2, dtype=DOUBLE).mm(ones(2, 2, dtype=DOUBLE)),
    "aclnnExp.*`self` is int32": lambda: ones(2, dtype=INT).exp(),
    "aclnnInplaceAddcmul.*`tensor2` is bool": lambda: ones(2).addcmul_(ones(2), ones(2) > 0),
    "aclnnArange.*`dtype` is uint8": lambda: torch.arange(3, dtype=BYTE, device="npu"),
    "common dtype of `self` is int8": lambda: ones(2, dtype=torch.int8) % 2,
    "aclnnMaxDim.*`self` is int32": lambda: ones(2, dtype=INT).max(0),
    "aclnnSoftmaxBackward.*float64": lambda: backward_of(
        lambda x: x.softmax(0), ones(2, dtype=DOUBLE)
    ),
    "aclnnMseLossBackward.*needs the dtype of": lambda: backward_of(
        lambda x: F.mse_loss(x, ones(2)), ones(2, dtype=HALF)
    ),
    "aclnnGroupNorm.*`weight` is float32": lambda: F.group_norm(
        ones(2, 4, 2, dtype=HALF), 2, ones(4)
    ),
    "aclnnLayerNorm.*`bias` is float16": lambda: F.layer_norm(
        ones(2, dtype=HALF), [2], ones(2), ones(2, dtype=HALF)
    ),
    r"`dilation` is \[2, 2\]": lambda: F.max_pool2d(ones(1, 1, 5, 5), 2, dilation=2),
    "aclnnMaxPool3d.*`dilation`": lambda: F.max_pool3d(ones(1, 1, 3, 3, 3), 2, dilation=2),
    "256 in dimension 2 of `weight`": lambda: F.conv_transpose1d(ones(1, 1, 2), ones(1, 1, 257)),
    "-1 in dimension 3 of `weight`": lambda: F.conv_transpose3d(
        ones(1, 1, 3, 3, 3), ones(1, 1, 1, 1, 1), padding=1
    ),
    "`output_size` has to be positive": lambda: F.adaptive_avg_pool2d(ones(1, 2, 2), (0, 2)),
    "as many elements": lambda: torch.ops.aten.max_unpool2d(
        ones(1, 2, 2), ones(1, 2, 2, dtype=LONG), [1, 2]
    ),
    "scales is too large": lambda: backward_of(
        lambda x: F.interpolate(x, 1002, mode="linear"), ones(1, 1, 2)
    ),
    "`eps` has to be positive": lambda: F.group_norm(ones(2, 4, 2), 2, eps=0),
    "need the same rank": lambda: ones(2).scatter(0, ones(dtype=LONG), ones()),
    "`target` has to have none": lambda: F.nll_loss(ones(2), ones(1, dtype=LONG)),
    "8180 samples": lambda: F.ctc_loss(
        ones(1, 8181, 2, dtype=HALF), ones(8181, 1, dtype=LONG), [1] * 8181, [1] * 8181
    ),
    "may not be 1": lambda: ones(2, 1, dtype=BFLOAT).median(1),
    "8192 rows": lambda: torch.linalg.cholesky(ones(1, 1).expand(8193, 8193)),
    "aclnnLogicalXor.*7 dimensions": lambda: ones(*[1] * 8).logical_xor(ones(1)),
    "aclnnChannelShuffle.*7 dimensions": lambda: F.channel_shuffle(ones(*[1] * 8), 1),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_kernels_own_check_is_an_error(message):
    with pytest.raises(RuntimeError, match=f"(?s){message}"):
        REFUSED[message]()


def test_what_a_kernel_takes_gives_no_finding():
    with no_findings():
        torch.cat([ones(2, dtype=COMPLEX)] * 2)
        ones(2, dtype=DOUBLE).cumsum(0).index_select(0, ones(1, dtype=LONG))
        ones(2, dtype=torch.bool).cumsum(0)
        F.conv_transpose1d(ones(1, 1, 2), ones(1, 1, 256))
        ones(0, dtype=LONG).gather(0, ones(0, dtype=LONG))
        torch.cat([ones(0, dtype=torch.uint64)] * 2)
        torch.ones_like(ones(2), dtype=COMPLEX, device="cpu")


def test_the_jits_kernels_are_only_warned_of():
    x = ones(2, 2, dtype=DOUBLE)
    torch.npu.set_compile_mode(jit_compile=True)
    try:
        with pytest.warns(UserWarning, match="DT_DOUBLE"):
            assert (x @ x).tolist() == [[2, 2], [2, 2]]
        with no_findings():
            F.max_pool2d(ones(1, 1, 5, 5), 2, dilation=2)
    finally:
        torch.npu.set_compile_mode(jit_compile=False)
    assert "documented-dtype" in {finding.rule for finding in cardless.findings()}


OUTCOMES = """
import torch, torch.nn.functional as F
torch.npu.set_compile_mode(jit_compile=False)
def ones(dtype): return torch.ones(1, 2, 2, dtype=dtype).npu()
for call in (
    lambda: ones(torch.int32).max(0),
    lambda: F.max_pool2d(ones(torch.float16), 2),
    lambda: ones(torch.float32).nan_to_num(),
    lambda: ones(torch.bfloat16).lgamma(),
):
    try: call(); print("runs")
    except RuntimeError: print("refused")
"""


@pytest.mark.parametrize(
    ("chip", "outcomes"),
    [
        ("Ascend910A", "refused runs refused runs"),
        ("Ascend310P3", "refused refused refused runs"),
        ("Ascend950DT_9582", "runs runs runs runs"),
    ],
)
def test_each_chip_has_its_own_lists_and_a_fallback_has_none(chip, outcomes):
    assert run_script(OUTCOMES, CARDLESS_SOC=chip).split() == outcomes.split()


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda x: torch.stft(x, 8, window=torch.ones(8).to(x.device)), [32], COMPLEX),
        (lambda x: torch.fft.fftshift(x) * x, [5], COMPLEX),
        (lambda x: x.renorm(2, 0, 0.5), [3, 3], FLOAT),
    ],
)
def test_the_cards_own_backward_passes_are_not_judged_by_their_parts(function, shape, dtype):
    x = torch.randn(shape, dtype=dtype)
    with no_findings():
        actual = backward_of(function, x.npu())
    torch.testing.assert_close(actual.cpu(), backward_of(function, x), rtol=1e-4, atol=1e-4)
    # The program's own calls of those parts are still refused.
    with pytest.raises(RuntimeError, match="aclnnRoll"):
        ones(5, dtype=COMPLEX).roll([2], [0])


def batch_norm(x, weight):
    return F.batch_norm(x, None, None, weight, weight, training=True)


MIXED = {
    "matmul": (torch.matmul, [((2, 3, 4), FLOAT), ((4, 2), HALF)], FLOAT),
    "vectors": (torch.matmul, [((4,), HALF), ((4,), BFLOAT)], HALF),
    "mm": (torch.mm, [((3, 4), BFLOAT), ((4, 2), FLOAT)], BFLOAT),
    "bmm": (torch.bmm, [((2, 3, 4), FLOAT), ((2, 4, 2), BFLOAT)], FLOAT),
    "linear": (F.linear, [((3, 4), FLOAT), ((2, 4), HALF), ((2,), HALF)], HALF),
    "baddbmm": (torch.baddbmm, [((1,), FLOAT), ((2, 3, 4), HALF), ((2, 4, 2), HALF)], FLOAT),
    "addbmm": (torch.addbmm, [((1,), FLOAT), ((2, 3, 4), HALF), ((2, 4, 2), HALF)], FLOAT),
    "in place": (
        lambda x, a, b: x.clone().addmm_(a, b),
        [((3, 2), FLOAT), ((3, 4), HALF), ((4, 2), FLOAT)],
        FLOAT,
    ),
    "conv": (F.conv2d, [((1, 2, 4, 4), HALF), ((3, 2, 2, 2), FLOAT), ((3,), HALF)], HALF),
    "batch norm": (batch_norm, [((4, 3), FLOAT), ((3,), HALF)], FLOAT),
    "ctc": (
        lambda x: F.ctc_loss(x, x.new_ones(1, 1, dtype=LONG), [3], [1], reduction="sum"),
        [((3, 1, 2), HALF)],
        HALF,
    ),
}


@pytest.mark.parametrize(("function", "arguments", "dtype"), MIXED.values(), ids=MIXED)
def test_the_card_takes_float_dtypes_that_the_cpu_does_not(function, arguments, dtype):
    inputs = [torch.randn(shape).to(each) for shape, each in arguments]
    on_card = [x.npu().requires_grad_() for x in inputs]
    exact = [x.double().requires_grad_() for x in inputs]
    with no_findings():
        actual = function(*on_card)
        actual.sum().backward()
    expected = function(*exact)
    expected.sum().backward()
    torch.testing.assert_close(actual.cpu(), expected.to(dtype), rtol=1e-2, atol=1e-2)
    for x, reference in zip(on_card, exact, strict=True):
        torch.testing.assert_close(x.grad.cpu(), reference.grad.to(x.dtype), rtol=2e-2, atol=2e-2)


NARROW = {
    "gather": (lambda x, i: x.gather(0, i), INT),
    "scatter_add": (lambda x, i: x.scatter_add(0, i, x * 2), INT),
    "index_copy": (lambda x, i: x.index_copy(0, i, x * 2), INT),
    "index_fill": (lambda x, i: x.index_fill(0, i[:1], 5), INT),
    "take": (torch.take, INT),
    "put": (lambda x, i: x.put(i, x * 2), INT),
    "cross_entropy": (lambda x, i: F.cross_entropy(x.expand(3, 3), i), INT),
    "nll_loss2d": (lambda x, i: F.nll_loss(x.expand(1, 3, 1, 3), i.view(1, 1, 3)), BYTE),
    "max_unpool": (lambda x, i: F.max_unpool1d(x[None], i[None], 2), INT),
}


@pytest.mark.parametrize(("function", "dtype"), NARROW.values(), ids=NARROW)
def test_the_card_takes_narrow_indices(function, dtype):
    x, index = torch.randn(3), torch.tensor([2, 0, 1])
    narrow = index.to(dtype).npu()
    with no_findings():
        actual = function(x.npu(), narrow), backward_of(lambda x: function(x, narrow), x.npu())
    expected = function(x, index), backward_of(lambda x: function(x, index), x.clone())
    torch.testing.assert_close([each.cpu() for each in actual], list(expected))


T, N = True, False
EXTRA = {
    "abs": (torch.abs, [T, N], torch.bool, [T, N], None),
    "sub": (lambda x: x - 1, [T, N], torch.bool, [0, -1], LONG),
    "sub of bools": (lambda x: x - x.flip(0), [T, N, N], torch.bool, [T, N, T], None),
    "trace": (torch.trace, [[T, N], [N, T]], torch.bool, 2, LONG),
    "pad": (lambda x: F.pad(x, (1, 0), "reflect"), [[T, N]], torch.bool, [[N, T, N]], None),
    "addmv": (lambda x: x[0].addmv(x, x[1]), [[N, N], [N, T]], torch.bool, [N, T], None),
    "floor_divide": (lambda x: x // x[:1], [T, N], torch.bool, [T, N], None),
    "mask": (lambda x: x.masked_select(x), [1, 0], BYTE, [1], None),
    "bags": (
        lambda x: F.embedding_bag(x, x[:, None] * 3.0, x[:1].long(), mode="sum"),
        [0, 1, 1],
        BYTE,
        [[6]],
        FLOAT,
    ),
    "mean": (torch.mean, [1, 2, 6], INT, 3, None),
    "frac": (torch.frac, [7], INT, [0], None),
    "round": (lambda x: x.round(decimals=-1), [14, 17], LONG, [10, 20], None),
    "l1_loss": (lambda x: F.l1_loss(x, x * 3, reduction="sum"), [1, -2], LONG, 6, None),
    "max_unpool": (lambda x: F.max_unpool1d(x, x, 2), [[1, 3]], LONG, [[0, 1, 0, 3]], None),
    "less": (lambda x: x < 3_000_000_000, [1, 4_000_000_000], torch.uint32, [T, N], torch.bool),
    "triu": (torch.triu, [[2**63 + 1], [1]], torch.uint64, [[2**63 + 1], [0]], None),
    "cholesky": (torch.linalg.cholesky, [[4, 2], [2, 10]], HALF, [[2, 0], [1, 3]], None),
}


@pytest.mark.parametrize(
    ("function", "values", "dtype", "expected", "result_dtype"), EXTRA.values(), ids=EXTRA
)
def test_the_card_has_kernels_that_the_cpu_lacks(function, values, dtype, expected, result_dtype):
    with no_findings():
        result = function(torch.tensor(values, dtype=dtype).npu())
    assert (result.tolist(), result.dtype) == (expected, result_dtype or dtype)


def test_a_destination_is_never_replaced_by_a_copy():
    x, out = ones(2, 2), ones(2, 2)
    assert torch.mm(x, x.half(), out=out) is out
    assert out.tolist() == [[2, 2], [2, 2]]
    mean, variance = ones(2, dtype=HALF), ones(2, dtype=HALF)
    F.batch_norm(x * 3, mean, variance, training=True, momentum=0.5)
    assert mean.tolist() == [2, 2]


def test_random_integers_are_draws_without_their_fractions():
    x = ones(4000, dtype=LONG)
    assert not torch.rand_like(x).any()
    counts = x.uniform_(2, 6).cpu().bincount()
    torch.testing.assert_close(counts, torch.tensor([0, 0, *[1000] * 4]), rtol=0.15, atol=0)
    # A standard normal number lies between -1 and 1 with this probability.
    assert (x.normal_().cpu() == 0).float().mean().item() == pytest.approx(0.683, abs=0.04)


def test_the_mean_of_an_integer_l1_loss_is_warned_of():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert F.l1_loss(ones(2, dtype=LONG) * 3, ones(2, dtype=LONG)).item() == 2
    assert "refuses to take their mean" in str(caught[0].message)


def test_the_wide_unsigned_dtypes_can_be_zeroed():
    assert torch.zeros(2, dtype=torch.uint32, device="npu").zero_().tolist() == [0, 0]


def test_renorm_takes_the_order_zero(mode):
    x = torch.tensor([[3.0, 0.0, 0.0], [2.0, -4.0, 8.0]])
    with no_findings():
        actual = x.npu().renorm(0, 0, 1.5).cpu()
    torch.testing.assert_close(actual, x * torch.tensor([[1.0], [0.5]]))


def test_a_host_tensor_can_be_written_at_indices_that_are_on_the_card():
    x, index = torch.zeros(4), torch.tensor([3, 1, 3]).npu()
    assert x.index_put([index], torch.ones(3), accumulate=True).tolist() == [0, 1, 0, 2]
    x[index] = 5.0
    assert x.tolist() == [0, 5, 0, 5]
    with pytest.raises(RuntimeError, match="same device"):
        x.index_put_([index], ones(3))
