"""Permuting tokens by a routing map, and routing to redundant experts."""

from functools import partial

import pytest
import torch
from support import sample, to_cpu, to_npu, with_gradients
from vendor_support import CARD_FLOATS, assert_card_refuses, assert_refused, check_formula

import torch_npu

TOKENS, EXPERTS, K, WIDTH, CAPACITY = 7, 5, 2, 19, 4
PERMUTE = "npu_moe_token_permute_with_routing_map"
UNPERMUTE = "npu_moe_token_unpermute_with_routing_map"


def routing_map():
    return torch.rand(TOKENS, EXPERTS).argsort(1) < K


def cells(flags, pads):
    """Returns the expert and the token of each permuted row, and `sorted_indices`."""
    if pads:
        tokens = (~flags).T.argsort(stable=True)[:, :CAPACITY].flatten()
        return torch.arange(EXPERTS).repeat_interleave(CAPACITY), tokens, tokens.int()
    experts, tokens = flags.T.nonzero().T
    return experts, tokens, tokens.argsort(stable=True).int()


@pytest.mark.parametrize("dtype", CARD_FLOATS)
@pytest.mark.parametrize("pads", [False, True])
def test_permute(mode, dtype, pads):
    flags = routing_map()
    experts, tokens, indices = cells(flags, pads)
    options = {"num_out_tokens": len(tokens) + 1, "drop_and_pad": pads}
    x, probs = sample(WIDTH, TOKENS, dtype=dtype).T, sample(TOKENS, EXPERTS, dtype=dtype)

    def permute(x, flags, probs=None):
        return getattr(torch_npu, PERMUTE)(x, flags, probs=probs, **options)

    def formula(x, _, probs=None):
        return x[tokens], None if probs is None else probs[tokens, experts], indices

    def weighted(function):
        def run(*arguments):
            rows, weights, _ = function(*arguments)
            return rows if weights is None else rows * weights[:, None]

        return with_gradients(run)

    for arguments in (x, flags, probs), (x, flags.char()):
        check = partial(check_formula, op=f"npu::{PERMUTE}", path="precompiled")
        check(permute, formula, *arguments)
        check(weighted(permute), weighted(formula), *arguments)


@pytest.mark.parametrize("pads", [False, True])
def test_permute_grad(mode, pads):
    flags = routing_map()
    experts, tokens, indices = cells(flags, pads)

    def formula(rows, weights, *_):
        table = weights.new_zeros(flags.shape).index_put((tokens, experts), weights)
        return rows.new_zeros(TOKENS, WIDTH).index_add(0, tokens, rows), table

    check_formula(
        lambda *tensors: getattr(torch_npu, f"{PERMUTE}_grad")(*tensors, EXPERTS, TOKENS, pads),
        formula,
        *(sample(len(tokens), WIDTH), sample(len(tokens)), indices, flags),
        op=f"npu::{PERMUTE}_grad",
        path=mode,
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("pads", [False, True])
@pytest.mark.parametrize("name", [UNPERMUTE, f"_{UNPERMUTE}"])
def test_unpermute(mode, dtype, pads, name):
    flags = routing_map()
    experts, tokens, indices = cells(flags, pads)

    def unpermute(rows, indices, flags, probs=None):
        results = getattr(torch_npu, name)(
            rows, indices, [TOKENS, WIDTH], probs=probs, routing_map=flags, drop_and_pad=pads
        )
        return results if name == UNPERMUTE else results[0]

    def formula(rows, _indices, _flags, probs=None):
        rows = rows if probs is None else rows * probs[tokens, experts, None]
        return rows.new_zeros(TOKENS, WIDTH).index_add(0, tokens, rows)

    arguments = sample(len(tokens), WIDTH, dtype=dtype), indices, flags
    for more in (), (sample(TOKENS, EXPERTS, dtype=dtype),):
        functions = with_gradients(unpermute), with_gradients(formula)
        check_formula(*functions, *arguments, *more, op=f"npu::{name}", path=mode)


def test_unpermute_returns_the_order_of_padded_rows():
    flags, probs = routing_map(), sample(TOKENS, EXPERTS)
    experts, tokens, indices = cells(flags, True)
    rows = sample(len(tokens), WIDTH)
    results = getattr(torch_npu, f"_{UNPERMUTE}")(
        rows.npu(), indices.npu(), [TOKENS, WIDTH], probs=probs.npu(), drop_and_pad=True
    )
    values, order = indices.sort(stable=True)
    torch.testing.assert_close(to_cpu(results[1:]), (order.int(), values, probs[tokens, experts]))


def test_no_tokens_give_no_rows():
    x, flags = to_npu((sample(0, WIDTH), torch.zeros(0, EXPERTS, dtype=torch.bool)))
    rows, _, indices = getattr(torch_npu, PERMUTE)(x, flags, num_out_tokens=0)
    assert getattr(torch_npu, UNPERMUTE)(rows, indices, [0, WIDTH]).cpu().shape == (0, WIDTH)


def test_bad_maps_are_refused():
    permute, x, flags = getattr(torch_npu, PERMUTE), sample(TOKENS, WIDTH), routing_map()
    assert_refused("`routing_map` has the shape", permute, x, flags[1:])
    assert_refused("has only 5", permute, x, flags, num_out_tokens=6 * TOKENS)
    assert_refused("chooses 2 experts", lambda *a: permute(*a)[0].cpu(), x, flags)
    indices = torch.arange(TOKENS).int()
    assert_refused("`restore_shape`", getattr(torch_npu, UNPERMUTE), x, indices, [TOKENS, 3])
    assert_refused(
        "`sorted_indices` holds 9",
        lambda x, i, p: getattr(torch_npu, UNPERMUTE)(
            x, i, x.shape, probs=p, drop_and_pad=True
        ).cpu(),
        *(x, indices.clamp(9), x[:, :1]),
        error=IndexError,
    )
    assert_card_refuses("`routing_map`", permute, x, flags.long(), num_out_tokens=K * TOKENS)


def copies_of_experts(count):
    return torch.randint(1, 4, (count,)).int(), torch.randint(99, (count, 3)).int()


@pytest.mark.parametrize("balance_mode", [0, 1])
def test_update_expert(mode, balance_mode):
    counts, copies = copies_of_experts(EXPERTS)
    experts = torch.randint(EXPERTS, (TOKENS, 3)).int()
    options = {"local_rank_id": 5, "world_size": 8, "balance_mode": balance_mode}

    def update(experts, table, scales, thresholds, mask):
        pruning = {"expert_scales": scales, "pruning_threshold": thresholds, "active_mask": mask}
        return torch_npu.npu_moe_update_expert(experts, table, **pruning, **options)

    def formula(experts, _, scales, thresholds, mask):
        by_rank = 5 // (8 / counts[experts]).ceil().long()
        column = torch.arange(TOKENS)[:, None] % counts[experts] if balance_mode else by_rank
        kept = scales >= scales.sum(1, keepdim=True) * thresholds
        return copies[experts, column], kept & mask[:, None]

    table = torch.cat([counts[:, None], copies], 1)
    pruning = torch.rand(TOKENS, 3), torch.tensor([0.1, 0.3, 0.4]), torch.arange(TOKENS) < 5
    check_formula(
        update, formula, experts, table, *pruning, op="npu::npu_moe_update_expert", path=mode
    )
    plain = lambda *tensors: to_cpu(torch_npu.npu_moe_update_expert(*tensors, **options))  # noqa: E731
    assert plain(experts.npu(), table.npu())[1].all()
    assert_refused("`expert_ids` holds", plain, experts + EXPERTS, table, error=IndexError)


@pytest.mark.parametrize("is_norm", [False, True])
def test_fused_add_topk_div(mode, is_norm):
    counts, copies = copies_of_experts(32)
    options = {"group_num": 4, "group_topk": 2, "n": 2, "k": 3, "is_norm": is_norm}
    options |= {"enable_expert_mapping": True} | ({"scale": 2.5} if is_norm else {})

    def gate(x, bias, counts, copies, **outputs):
        return torch_npu.atb.npu_fused_add_topk_div(
            x, bias, mapping_num=counts, mapping_table=copies, **options, **outputs
        )

    def formula(x, bias, *_):
        groups = (x.sigmoid() + bias).view(TOKENS, 4, 8)
        places = groups.topk(2).values.sum(2).argsort(descending=True).argsort()
        experts = (groups * (places < 2)[..., None]).flatten(1).topk(3).indices
        weights = x.sigmoid().gather(1, experts)
        weights = 2.5 * weights / weights.sum(1, keepdim=True) if is_norm else weights
        return weights, copies[experts, torch.arange(TOKENS)[:, None] % counts[experts]]

    arguments = sample(TOKENS, 32).half(), torch.rand(32).half(), counts, copies
    op, dtypes = "atb::npu_fused_add_topk_div", [torch.float32, torch.int32]
    expected = check_formula(gate, formula, *arguments, op=op, path=mode, dtypes=dtypes)
    y, indices = (torch.empty_like(each).npu() for each in expected)
    gate(*to_npu(arguments), y=y, indices=indices)
    torch.testing.assert_close(to_cpu((y, indices)), expected)
