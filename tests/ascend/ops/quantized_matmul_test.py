"""The vendor's quantized and grouped matmuls."""

import contextlib
import functools

import pytest
import torch
import torch.nn.functional as F
from quantization_formula import (
    COUNTS,
    GROUP_OF_ROW,
    HALF,
    LEVELS,
    ONE,
    ROWS,
    TOTALS,
    assert_fails_on_device,
    assert_levels,
    call,
    check,
    check_levels,
    dynamic,
    int4s,
    int8s,
    pack,
    scales,
    swiglu,
)
from support import held_stream, sample, to_npu
from vendor_support import CARD_FLOATS, HALVES, assert_refused, beyond_the_card

import torch_npu
from torch_npu.contrib import module


def packed_scales(scale):
    return scale.view(torch.int32).long()


def test_quant_matmul(mode):
    x, weight, scale, bias = int8s(2, 3, 20), int4s(20, 6), scales(6), int8s(6).int()
    token_scale, offset = sample(3), int4s(6).float()
    sums = x.double() @ weight.double()
    run = functools.partial(check, mode, "npu_quant_matmul")
    exact = (sums + bias) * scale + offset
    check_levels(mode, "npu_quant_matmul", exact, x, weight, scale, bias=bias, offset=offset)
    packed = call("npu_trans_quant_param", scale, offset)
    check_levels(mode, "npu_quant_matmul", exact, x, weight, packed, bias=bias)
    run((sums + bias).int(), x, weight, scale, bias=bias, output_dtype=torch.int32)
    for dtype in HALVES:
        exact = sums * scale * token_scale[:, None] + offset
        options = {"pertoken_scale": token_scale, "bias": offset, "output_dtype": dtype}
        run(exact, x, weight, scale, **options, dtypes=[dtype])
    weights, biases = int4s(2, 20, 6), int8s(2, 1, 6).int()
    exact = (x[0].double() @ weights.double() + biases) * scale
    run(exact, x[0], weights, scale, bias=biases, output_dtype=torch_npu.float16)


def test_a_float_scale_loses_its_low_bits_unless_the_result_is_bfloat16():
    one, scale = torch.ones(1, 1, dtype=torch.int8), torch.tensor([1 + 2**-8 + 2**-11 + 2**-12])
    assert call("npu_quant_matmul", one, one, scale, output_dtype=torch.float16) == 1 + 2**-8
    assert call("npu_quant_matmul", one, one, scale, output_dtype=torch.bfloat16) == 1 + 2**-7


@pytest.mark.parametrize("transposed", [False, True])
def test_quant_matmul_of_int4(mode, transposed):
    x, weight, scale, token_scale = int4s(3, 32), int4s(32, 8), scales(2, 8), sample(3, 1)
    packed = pack(weight.T).T if transposed else pack(weight)
    run = functools.partial(check, mode, "npu_quant_matmul", output_dtype=torch.float16)
    run(x.double() @ weight.double() * scale[0], pack(x), packed, scale[0])

    options = {"pertoken_scale": token_scale, "group_sizes": [0, 0, 16]}
    zero, per_row = int4s(2, 8).half(), scale.double().repeat_interleave(16, 0)
    exact = x.double() @ ((weight - zero.repeat_interleave(16, 0)) * per_row) * token_scale
    with beyond_the_card("`group_sizes`"):
        run(exact, pack(x), packed, scale, offset=zero, **options)
    x, assist = int8s(3, 32), 8 * (weight * per_row).sum(0).float()
    exact = x.double() @ (weight * per_row) * token_scale
    with beyond_the_card("`group_sizes`"):
        run(exact, x, packed, packed_scales(scale), offset=assist, **options)


@pytest.mark.parametrize("dtype", HALVES)
def test_weight_quant_batchmatmul(mode, dtype):
    x, weight = sample(3, 72, dtype=dtype), int4s(72, 8)
    scale, offset, bias = scales(3, 8, dtype=dtype), int4s(3, 8).to(dtype), sample(8, dtype=dtype)
    name = "npu_weight_quant_batchmatmul"
    exact = x.double() @ ((weight.double() + offset[0]) * scale[0]) + bias
    for stored in (weight, pack(weight), pack(weight.T).T):
        check(mode, name, exact, x, stored, scale[0], offset[0], bias=bias, dtypes=[dtype])
    group = torch.arange(72) // 32
    exact = x.double() @ ((weight.double() + offset[group]) * scale[group])
    check(mode, name, exact, x, weight, scale, offset, antiquant_group_size=32)
    one, factor, zero = torch.ones(1, dtype=dtype), scales(8) * 32, int4s(8).float()
    exact = x.double() @ weight.double() * factor + zero
    check_levels(mode, name, exact, x, weight, one, None, factor, zero)


def test_a_weight_is_rounded_once_for_bfloat16(mode):
    x, weight = torch.eye(16).bfloat16(), int8s(16, 8)
    scale, offset = torch.rand(2, 8).bfloat16()
    y = call("npu_weight_quant_batchmatmul", x, weight, scale, offset)
    assert y.equal(((weight + offset.float()) * scale).bfloat16())


def test_weight_quant_batchmatmul_with_packed_scales(mode):
    x, weight, scale, offset = sample(3, 64).half(), int4s(8, 64).T, scales(8), int4s(8).int()
    exact = x.double() @ ((weight.double() + offset) * scale)
    check(mode, "npu_weight_quant_batchmatmul", exact, x, weight, packed_scales(scale), offset)


def by_group(x, weights):
    return torch.einsum("mk,mkn->mn", x.double(), weights.double()[GROUP_OF_ROW])


GROUP_LISTS = {0: TOTALS, 1: COUNTS, 2: [[0, 2], [2, 4], [3, 1], [0, 0]]}


def grouped(list_type=0, split_item=2):
    return {
        "group_list": torch.tensor(GROUP_LISTS[list_type]),
        "group_list_type": list_type,
        "group_type": 0,
        "split_item": split_item,
    }


@pytest.mark.parametrize("dtype", [*CARD_FLOATS, torch.float64])
def test_grouped_matmul_of_rows(mode, dtype):
    x, weight = sample(ROWS, 5, dtype=dtype), sample(4, 6, 5, dtype=dtype).mT
    bias = sample(4, 6, dtype=torch.float32 if dtype == torch.bfloat16 else dtype)
    exact = by_group(x, weight) + bias[GROUP_OF_ROW]
    run = functools.partial(check, mode, "npu_grouped_matmul")
    lists = {"weight": list(weight), "bias": list(bias)}
    for list_type in GROUP_LISTS:
        # The card has the third type of list only for int8.
        with beyond_the_card() if list_type == 2 else contextlib.nullcontext():
            run([exact], [x], [weight], bias=[bias], **grouped(list_type), dtypes=[dtype])
            run([exact], [x], **lists, **grouped(list_type, 3))
    run([exact], list(x.split(COUNTS)), **lists, **grouped())
    parts = exact.split(COUNTS)
    run(parts, list(x.split(COUNTS)), **lists, group_type=-1)
    with beyond_the_card() if dtype == torch.float32 else contextlib.nullcontext():
        run([exact], [x], **lists, group_list=TOTALS, split_item=3)
        run(parts, [x], **lists, group_list=TOTALS, split_item=1)
    with beyond_the_card("`split_item`"):
        run(parts, [x], [weight], bias=[bias], **grouped(1, 0), meta=False)


def test_grouped_matmul_ignores_what_the_card_does(mode):
    x, weight = sample(ROWS, 5).half(), sample(4, 5, 6).half()
    run = functools.partial(check, mode, "npu_grouped_matmul", [by_group(x, weight)], [x])
    ignored = {"act_type": 1, "group_type": 2, "group_list_type": 1, "per_token_scale": [ONE]}
    run(list(weight), group_list=TOTALS, split_item=2, **ignored)
    run([weight], bias=[HALF[0, :0]], scale=[ONE[:0]], **grouped())


def test_grouped_matmul_of_columns(mode):
    x, weight = sample(ROWS, 3).T, sample(ROWS, 6)
    pairs = zip(x.double().split(COUNTS, 1), weight.double().split(COUNTS), strict=True)
    exact = [a @ b for a, b in pairs]
    run = functools.partial(check, mode, "npu_grouped_matmul")
    run([torch.stack(exact)], [x], [weight], **grouped() | {"group_type": 2})
    run(exact, [x], list(weight.split(COUNTS)), **grouped(1, 0) | {"group_type": 2})


def test_grouped_matmul_does_not_wait_and_zeroes_the_rows_after_the_groups():
    x, weight, counts = to_npu((torch.ones(4, 2), torch.ones(2, 2, 1), torch.tensor([1, 2])))
    with held_stream():
        (y,) = torch_npu.npu_grouped_matmul([x], [weight], **grouped(1) | {"group_list": counts})
    assert y.flatten().tolist() == [2, 2, 2, 0]


def test_grouped_int8_sums_are_exact(mode):
    x, weight, bias = int8s(ROWS, 3000) | 113, int8s(4, 3000, 3) | 113, int8s(4, 3).int()
    x, weight = x & 127, weight & 127
    exact = (by_group(x, weight) + bias[GROUP_OF_ROW]).int()
    options = {"bias": [bias], "output_dtype": torch.int32, **grouped()}
    check(mode, "npu_grouped_matmul", [exact], [x], [weight], **options)
    x, weight = int8s(515, 4), int8s(1, 515, 4).mT
    options = grouped() | {"group_list": torch.tensor([515]), "output_dtype": torch.int32}
    check(mode, "npu_grouped_matmul", [x.int() @ weight[0].int()], [x], [weight], **options)


ACTIVATIONS = {
    0: lambda x: x,
    1: F.relu,
    2: functools.partial(F.gelu, approximate="tanh"),
    4: lambda x: x * (1.702 * x).sigmoid(),
    5: F.silu,
}


def test_grouped_matmul_quantised(mode):
    x, weight, scale, token_scale = int4s(ROWS, 16), int4s(4, 16, 8), scales(4, 8), sample(ROWS)
    run = functools.partial(check, mode, "npu_grouped_matmul", **grouped())
    scaled = by_group(x, weight) * scale[GROUP_OF_ROW]
    (levels,) = call("npu_grouped_matmul", [x], [weight], scale=[packed_scales(scale)], **grouped())
    assert_levels(levels, scaled)
    options = {"scale": [scale], "per_token_scale": [token_scale], "output_dtype": torch.float16}
    for act_type, activation in ACTIVATIONS.items():
        run(
            [activation(scaled * token_scale[:, None])], [x], [weight], act_type=act_type, **options
        )
    options["scale"] = [packed_scales(scale)]
    run([scaled * token_scale[:, None]], [pack(x)], [pack(weight)], **options)

    x, scale, offset = sample(ROWS, 16).half(), scales(4, 2, 8).half(), int4s(4, 2, 8).half()
    wide = (weight + offset.repeat_interleave(8, 1)).double() * scale.repeat_interleave(8, 1)
    exact, stored = [by_group(x, wide)], pack(weight.mT).mT
    run(exact, [x], [stored], antiquant_scale=[scale], antiquant_offset=[offset])
    run(exact, [x], list(stored), antiquant_scale=list(scale), antiquant_offset=list(offset))


@pytest.mark.parametrize(
    ("list_type", "entries", "message"),
    [
        (0, [3, 2], "entry 1 of `group_list` is 2"),
        (0, [-1, 2], "entry 0"),
        (1, [3, 2**63 - 1], "entry 1"),
        (2, [[0, 1], [2, 1]], "names the group 2"),
    ],
)
@beyond_the_card()  # The card has the third type of list only for int8.
def test_a_bad_group_list_fails_the_stream(list_type, entries, message):
    options = grouped(list_type) | {"group_list": torch.tensor(entries)}
    assert_fails_on_device(
        message, "npu_grouped_matmul", [sample(4, 2)], [sample(2, 2, 3)], **options
    )


def test_grouped_matmul_swiglu_quant(mode):
    x, weight, scale, token_scale = int8s(ROWS, 32), int4s(4, 32, 64), scales(4, 64), scales(ROWS)
    y = swiglu(by_group(x, weight) * scale[GROUP_OF_ROW] * token_scale[:, None])
    name, totals = "npu_grouped_matmul_swiglu_quant", torch.tensor(TOTALS)
    tiled = weight.view(4, 2, 16, 2, 32).permute(0, 3, 1, 2, 4).contiguous()
    exact = (*dynamic(y), torch.tensor(0.0))
    check_levels(mode, name, exact, x, tiled, totals, scale, token_scale)
    # The experts that a short list leaves out get no rows.
    end = TOTALS[2]
    exact = (*dynamic(y[:end]), torch.tensor(0.0))
    arguments = (x[:end], tiled, totals[:3], scale, token_scale[:end])
    check_levels(mode, name, exact, *arguments, bias=scale.int(), offset=scale)
    options = {"dequant_dtype": torch.float16}
    rounded = (by_group(x, weight) * scale[GROUP_OF_ROW] * token_scale[:, None]).half().double()
    levels, _ = call(f"{name}_v2", x, [tiled], [scale], token_scale, totals, **options)
    assert_levels(levels, dynamic(swiglu(rounded))[0], slack=0.2)
    assist, smooth = 8 * weight.sum(1) * scale, sample(4, 32)
    arguments = (x, [pack(weight)], [packed_scales(scale)], token_scale, torch.tensor(COUNTS))
    options = {"weight_assist_matrix": [assist], "smooth_scale": smooth, "group_list_type": 1}
    check_levels(mode, f"{name}_v2", dynamic(y * smooth[GROUP_OF_ROW]), *arguments, **options)


@pytest.mark.parametrize("dtype", HALVES)
def test_ffn_with_experts(mode, dtype):
    x, first, second = (sample(*s, dtype=dtype) for s in [(ROWS, 6), (4, 6, 8), (4, 8, 6)])
    bias_dtype = torch.float32 if dtype == torch.bfloat16 else dtype
    bias1, bias2 = sample(4, 8, dtype=bias_dtype), sample(4, 6, dtype=bias_dtype)
    for name, function in [("gelu", F.gelu), ("fastgelu", ACTIVATIONS[4]), ("silu", F.silu)]:
        hidden = function(by_group(x, first) + bias1[GROUP_OF_ROW])
        exact = by_group(hidden, second) + bias2[GROUP_OF_ROW]
        for tokens in [{"expert_tokens": COUNTS}, {"expert_tokens_index": TOTALS}]:
            check(
                mode, "npu_ffn", exact, x, first, second, name, bias1=bias1, bias2=bias2, **tokens
            )


def test_ffn_gated_and_quantised(mode):
    x, first, second = sample(2, 3, 6).half(), int4s(6, 8), int4s(8, 6)
    exact = swiglu(x.double() @ first.double()) @ second[:4].double()
    check(mode, "npu_ffn", exact, x, first.half(), second[:4].half(), "swiglu", inner_precise=1)
    scale1, scale2 = scales(8).half(), scales(6).half()
    exact = (x.double() @ (first * scale1.double())).relu() @ (second * scale2.double())
    options = {"antiquant_scale1": scale1, "antiquant_scale2": scale2}
    options |= {"antiquant_offset1": scale1 * 0, "antiquant_offset2": scale2 * 0}
    check(mode, "npu_ffn", exact, x, first, second, "relu", **options)

    x, one = int4s(3, 6), torch.ones(1)
    hidden = ((x.double() @ first.double()).relu() / 2 + 1).round().clamp(max=127)
    options = {"deq_scale1": torch.ones(8), "deq_scale2": scale2.float()}
    options |= {"scale": one / 2, "offset": one}
    exact = hidden @ second.double() * scale2
    check(mode, "npu_ffn", exact, x, first, second, "relu", **options, dtypes=[torch.float16])


def test_empty_tensors():
    x, weight = torch.ones(0, 8).half(), torch.ones(4, 8, 3).half()
    options = grouped() | {"group_list": torch.zeros(4).long()}
    assert call("npu_grouped_matmul", [x], [weight], **options)[0].shape == (0, 3)
    assert not call("npu_grouped_matmul", [x.T[:ROWS]], [weight[:, :0]], **grouped())[0].any()
    with beyond_the_card("must not be empty"):
        assert not call("npu_quant_matmul", int8s(2, 0), int8s(0, 3), scales(3)).any()
        assert not call("npu_weight_quant_batchmatmul", x.T, int8s(0, 3), scales(3).half()).any()


# Modules


def loaded(layer, **tensors):
    for name, tensor in tensors.items():
        getattr(layer, name).data = tensor
    return layer.npu()


def test_linear_modules():
    x, weight, scale, bias = int8s(3, 64), int4s(4, 64), scales(4), int8s(4).int()
    exact = (x.double() @ weight.double().T + bias) * scale
    with pytest.warns(FutureWarning):
        older = module.LinearA8W8Quant(64, 4)
    for layer in (module.LinearQuant(64, 4), older):
        assert_levels(loaded(layer, weight=weight, scale=scale, bias=bias)(x.npu()).cpu(), exact)
        assert_refused("both int8", layer, x.half(), error=ValueError)
    older.output_dtype = torch.int32
    assert_refused("output_dtype", older, x, error=ValueError)

    x, scale = sample(3, 64).half(), scales(4, 2).half()
    layer = module.LinearWeightQuant(64, 4, bias=False, antiquant_group_size=32)
    y = loaded(layer, weight=weight, antiquant_scale=scale)(x.npu())
    exact = x.double() @ (weight * scale.repeat_interleave(32, 1)).double().T
    torch.testing.assert_close(y.cpu(), exact.half())


def test_quant_conv2d(mode):
    x, weight, scale, bias = int8s(2, 4, 6, 5), int4s(6, 2, 3, 3), scales(6), int8s(6).int()
    sums = F.conv2d(
        F.pad(x.double(), (2, 2, 1, 1), value=3), weight.double(), bias.double(), 2, groups=2
    )
    exact = sums * scale[:, None, None]
    arguments = (x, weight, packed_scales(scale), [2, 2], [1, 2], [1, 1], 2, 3)
    y = check(mode, "npu_quant_conv2d", exact, *arguments, output_dtype=torch.float16, bias=bias)
    layer = module.QuantConv2d(4, 6, 3, torch.float16, 2, (1, 2), groups=2, offset_x=3)
    assert torch.equal(loaded(layer, weight=weight, scale=scale, bias=bias)(x.npu()).cpu(), y)


# Refusals

PAIR = ([HALF], [HALF])


@pytest.mark.parametrize(
    ("message", "name", "arguments", "options"),
    [
        ("`x1` has the dtype", "npu_quant_matmul", [HALF, LEVELS, ONE], {}),
        ("`x2` stands for", "npu_quant_matmul", [LEVELS, LEVELS[:3], ONE], {}),
        ("`output_dtype`", "npu_quant_matmul", [LEVELS, LEVELS, ONE], {"bias": torch.ones(4)}),
        ("`antiquant_scale`", "npu_weight_quant_batchmatmul", [HALF, LEVELS, ONE.int()], {}),
        ("group_size", "npu_weight_quant_batchmatmul", [HALF, LEVELS, HALF[:2]], {}),
        ("group_type", "npu_grouped_matmul", PAIR, {}),
        ("group type", "npu_grouped_matmul", PAIR, {"group_type": 1}),
        ("`split_item`", "npu_grouped_matmul", PAIR, {"group_type": -1, "split_item": 4}),
        ("`act_type`", "npu_grouped_matmul", PAIR, {"group_type": -1, "act_type": 3}),
        ("4 entries", "npu_grouped_matmul", PAIR, grouped()),
        ("`group_list` is 5", "npu_grouped_matmul", PAIR, {"group_list": [5]}),
        ("`scale` is None", "npu_grouped_matmul", ([LEVELS], [LEVELS]), {"group_type": -1}),
        ("covers 3", "npu_ffn", [HALF, HALF[None], HALF[None], "relu"], {"expert_tokens": [3]}),
    ],
)
def test_refusals(message, name, arguments, options):
    assert_refused(message, getattr(torch_npu, name), *arguments, **options)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("npu_grouped_matmul", PAIR, {"group_type": -1, "offset": [ONE]}),
    ],
)
def test_absent_options_raise(name, arguments, options):
    function = getattr(torch_npu, name)
    assert_refused("does not implement", function, *arguments, error=NotImplementedError, **options)
