import itertools

import pytest
import torch
from attention_formula import bound
from support import sample, with_gradients
from vendor_support import HALVES, assert_card_refuses, assert_refused, check_formula

import torch_npu

BF16 = torch.bfloat16
KERNEL = "precompiled"
LENGTHS = [3, 0, 1, 4]


def ints(*values):
    return torch.tensor(values, dtype=torch.int32)


def delta_operands(states, state_dtype=BF16):
    """Returns the positional arguments, and the options. The last token is in no sequence."""
    query, key = (torch.nn.functional.normalize(sample(9, 2, 21), dim=-1).to(BF16) for _ in "qk")
    tensors = query, key, sample(9, 4, 10, dtype=BF16), sample(states, 4, 10, 21, dtype=state_dtype)
    options = {"beta": torch.rand(9, 4).to(BF16), "g": -torch.rand(9, 4), "scale": 0.4}
    return tensors, options | {"actual_seq_lengths": ints(*LENGTHS)}


def delta_rule(query, key, value, states, options):
    query, key = (x.repeat_interleave(2, 1)[..., None] for x in (query, key))
    output = torch.zeros_like(value)
    slots = options.get("ssm_state_indices")
    accepted = options.get("num_accepted_tokens", ints(1, 1, 1, 1))
    decays = options.get("g", torch.zeros(9, 4))[..., None] + options.get("gk", 0)
    for i, (start, end) in enumerate(itertools.pairwise([0, *itertools.accumulate(LENGTHS)])):
        state = states[i if slots is None else slots[start + accepted[i] - 1]]
        for t in range(start, end):
            state = state * decays[t].double().exp()[:, None]
            error = value[t, ..., None] - state @ key[t]
            state = state + options["beta"][t, :, None, None] * error @ key[t].mT
            output[t] = (state @ query[t])[..., 0] * 0.4
            states[i if slots is None else slots[t]] = state
    return output, states


@pytest.mark.parametrize("state_dtype", [BF16, torch.float32])
@pytest.mark.parametrize("speculates", [False, True])
def test_recurrent_delta_rule(state_dtype, speculates, mode):
    tensors, options = delta_operands(11, state_dtype)
    options["ssm_state_indices"] = torch.randperm(11)[:9].int()
    if speculates:
        options |= {"num_accepted_tokens": ints(2, 1, 1, 4), "gk": -torch.rand(9, 4, 21)}
    in_place = bound(torch_npu.npu_recurrent_gated_delta_rule, **options)
    functional = bound(torch_npu.npu_recurrent_gated_delta_rule_functional, **options)
    name = "npu::npu_recurrent_gated_delta_rule"
    check_formula(
        lambda *x: (in_place(*x), x[3]),
        lambda *x: delta_rule(*x, options),
        *tensors,
        op=name,
        path=mode,
    )
    check_formula(
        lambda *x: (*functional(*x), x[3]),
        lambda *x: (*delta_rule(*x[:3], x[3].clone(), options), x[3]),
        *tensors,
        op=f"{name}_functional",
        path=mode,
    )


@pytest.mark.parametrize("decays", [False, True])
def test_chunked_delta_rule(decays, mode):
    tensors, options = delta_operands(4)
    if not decays:
        del options["g"]
    op = bound(torch_npu.npu_chunk_gated_delta_rule, **options)
    check_formula(
        lambda *x: op(*x[:3], initial_state=x[3]),
        lambda *x: delta_rule(*x, options),
        *tensors,
        op="npu::npu_chunk_gated_delta_rule",
        path=mode,
    )


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"ssm_state_indices": ints(*range(3, 12))}, IndexError, "`ssm_state_indices` holds 9"),
        ({"actual_seq_lengths": ints(5, 5)}, IndexError, "`actual_seq_lengths` holds 5"),
        ({"num_accepted_tokens": ints(4, 1, 1, 1)}, IndexError, "`num_accepted_tokens` holds 4"),
        ({"scale": None}, RuntimeError, "`scale` is None"),
        ({"g": torch.zeros(9, 2)}, RuntimeError, "`g` has the shape"),
    ],
)
def test_bad_delta_rules(changes, error, message):
    tensors, options = delta_operands(9)
    options |= {"ssm_state_indices": ints(*range(9))} | changes
    op = bound(torch_npu.npu_recurrent_gated_delta_rule, **options)
    assert_refused(message, lambda *x: op(*x).cpu(), *tensors, error=error)


def cached_conv(x, weight, states, options, skipped):
    flat = x.flatten(0, -2)
    output = flat * skipped
    starts = options.get("query_start_loc", range(0, len(flat) + 1, x.shape[-2]))
    lines = options.get("cache_indices", torch.arange(len(x))).view(len(starts) - 1, -1)
    room = states.shape[1]
    for i, (start, end) in enumerate(itertools.pairwise(starts)):

        def of(name, default=0, i=i):
            return int(options[name][i]) if name in options else default

        line, computed = lines[i, of("initial_state_idx")], of("num_computed_tokens", 9)
        if line == -1:
            continue
        past = states[line, : of("num_accepted_tokens", room - 1) + 1]
        tokens = torch.cat([past if computed else past[:2] * 0, flat[start:end]])
        last = of("block_idx_last_scheduled_token")
        states[lines[i, last], -len(tokens) :] = tokens[-room:]
        tokens = tokens[start - end - 2 :]
        for block in range(of("block_idx_first_scheduled_token"), last):
            states[lines[i, block], -2:] = tokens[(block + 1) * 4 - computed :][:2]
        result = (tokens.unfold(0, 3, 1) * weight.T).sum(-1)
        if options.get("conv_mode") == "pangu":
            result[: max(2 - computed, 0)] = 0
        output[start:end] = result + tokens[2:] * options.get("residual_connection", 0)
    return output.view(x.shape), states


CACHED_CONVS = {
    "decode": ((3, 1), 2, {}),
    "speculation": ((3, 3), 4, {"num_accepted_tokens": ints(1, 3, 2), "residual_connection": 1}),
    "prefill": (
        (14,),
        2,
        {
            "query_start_loc": ints(0, 5, 6, 9, 14),
            "cache_indices": ints(4, 1, -1, 7),
            "num_computed_tokens": ints(0, 7, 3, 1),
            "conv_mode": "pangu",
        },
    ),
    "prefix_cache": (
        (16,),
        3,
        {
            "query_start_loc": ints(0, 10, 16),
            "cache_indices": ints([0, 2, 4, 6], [1, 3, 5, 7]),
            "num_computed_tokens": ints(0, 6),
            "block_idx_first_scheduled_token": ints(0, 1),
            "block_idx_last_scheduled_token": ints(2, 2),
            "initial_state_idx": ints(0, 1),
            "block_size": 4,
        },
    ),
}


@pytest.mark.parametrize("case", CACHED_CONVS)
@pytest.mark.parametrize("suffix", ["", "_v2"])
def test_cached_conv(case, suffix, mode):
    tokens, room, options = CACHED_CONVS[case]
    op = bound(getattr(torch_npu, f"npu_fused_causal_conv1d{suffix}"), **options)

    def function(x, weight, states):
        output = op(x, weight, states)
        return x if suffix else output, states

    check_formula(
        function,
        lambda *x: cached_conv(*x, options, skipped=bool(suffix)),
        *(sample(*shape, 528, dtype=torch.float16) for shape in [tokens, (3,), (8, room)]),
        op=f"npu::npu_fused_causal_conv1d{suffix}",
        path=KERNEL if suffix else mode,
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cache_indices", ints(0, 8)),
        ("query_start_loc", ints(0, 3, 2)),
        ("num_accepted_tokens", ints(1, 4)),
    ],
)
def test_bad_cached_convs(name, value):
    op = bound(torch_npu.npu_fused_causal_conv1d, **{name: value})
    tensors = (sample(*shape, 64, dtype=BF16) for shape in [(2, 3), (3,), (8, 4)])
    assert_refused(f"`{name}` holds", lambda *x: op(*x).cpu(), *tensors, error=IndexError)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("length", [1, 7])
@pytest.mark.parametrize("is_masked", [False, True])
def test_masked_conv(dtype, length, is_masked, mode):
    mask = torch.rand(3, length) < 0.7 if is_masked else None

    def formula(x, weight):
        windows = torch.cat([x[:1] * 0, x[:1] * 0, x]).unfold(0, 3, 1)
        return (windows * weight.T).sum(-1) * (mask.T[..., None] if is_masked else 1)

    check_formula(
        with_gradients(bound(torch_npu.npu_masked_causal_conv1d, mask=mask)),
        with_gradients(formula),
        sample(3, length, 21, dtype=dtype).transpose(0, 1),
        sample(3, 21, dtype=dtype),
        op="npu::npu_masked_causal_conv1d_backward",
        path=KERNEL,
    )


def test_the_card_needs_three_taps():
    tensors = sample(5, 2, 8, dtype=BF16), sample(4, 8, dtype=BF16)
    assert_card_refuses("4 taps", torch_npu.npu_masked_causal_conv1d, *tensors)
