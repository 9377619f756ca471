"""The vendor's operators that draw samples."""

import math

import pytest
import torch
from support import assert_ran, sample, to_npu
from vendor_support import CARD_FLOATS, assert_refused, check_formula

import torch_npu

VOCABULARY = 1500


def survivors(row, k, p, share, is_logits):
    """Returns the tokens that pass the filters, in the card's order, and their probabilities."""
    uses_k = 1 <= k <= 1024
    is_sorted = uses_k or p < 1 or share >= 1
    tokens = row.argsort(descending=True, stable=True) if is_sorted else torch.arange(len(row))
    tokens = tokens[:k] if uses_k else tokens
    probs = row[tokens].softmax(0) if is_logits else row[tokens]
    keeps = (probs.cumsum(0) - probs < p) | (p >= 1)
    keeps &= probs >= share * probs.max()
    keeps[0] |= is_sorted
    keeps[1:] &= share < 1
    return tokens[keeps], probs[keeps]


@pytest.mark.parametrize("dtype", CARD_FLOATS)
@pytest.mark.parametrize("is_logits", [True, False])
def test_filters_and_choice(mode, dtype, is_logits):
    filters = [(k, p, m) for k in (0, 9, 1025) for p in (0, 0.6, 0.99, 1) for m in (0, 0.2, 1)]
    ks, ps, shares = torch.tensor(filters).T
    logits = sample(len(filters), VOCABULARY)
    logits = logits if is_logits else logits.softmax(1)

    def choose(logits, ks, ps, q, shares):
        options = {"min_ps": shares, "is_need_logits": True, "input_is_logits": is_logits}
        return torch_npu.npu_top_k_top_p_sample(logits, ks, ps, q, **options)

    def formula(logits, ks, ps, q, shares):
        chosen, kept = [], torch.full_like(logits, -math.inf if is_logits else 0)
        for i, row in enumerate(logits):
            tokens, probs = survivors(row, ks[i], ps[i], shares[i], is_logits)
            chosen.append(tokens[(probs / (q[i, : len(probs)] + 1e-8)).argmax()])
            kept[i, tokens] = row[tokens]
        return torch.stack(chosen), kept

    q = torch.empty(logits.shape).exponential_()
    arguments = logits.to(dtype), ks.int(), ps.to(dtype), q, shares.to(dtype)
    check_formula(choose, formula, *arguments, op="npu::npu_top_k_top_p_sample", path="precompiled")


def test_multinomial_sampling_follows_the_probabilities_and_the_generator():
    rows, probs = 4000, torch.tensor([0.1, 0.5, 0.15, 0.25])
    arguments = to_npu(
        (probs.log().repeat(rows, 1), torch.full((rows,), 3).int(), torch.ones(rows))
    )

    def draw(seed):
        options = {"generator": torch.Generator("npu").manual_seed(seed)}
        chosen, _ = torch_npu.npu_top_k_top_p_sample(
            *arguments, post_sample="multiNomial", **options
        )
        return chosen.cpu()

    expected = torch.tensor([0, 0.5, 0.15, 0.25]) / 0.9
    torch.testing.assert_close(draw(1).bincount() / rows, expected, rtol=0.15, atol=0)
    assert torch.equal(draw(1), draw(1))
    assert not torch.equal(draw(1), draw(2))
    assert torch_npu.npu_top_k_top_p_sample(*arguments)[0].cpu().eq(1).all()


@pytest.mark.parametrize("dtype", CARD_FLOATS)
def test_sim_exponential(mode, dtype):
    x = torch.empty(200, 100, dtype=dtype).npu()
    assert torch_npu.npu_sim_exponential_(x, 4.0) is x
    assert_ran("npu::npu_sim_exponential_", mode)
    shares = 1 - (-4 * x.cpu().double().flatten().sort().values).exp()
    assert (shares - torch.linspace(0, 1, x.numel())).abs().max() < 0.02
    assert x.cpu().isfinite().all()
    assert not torch_npu.npu_sim_exponential_(x, math.inf).cpu().any()
    assert_refused("lambd > 0", torch_npu.npu_sim_exponential_, sample(3), 0.0)


def test_random_choice_with_mask():
    flags = torch.rand(6, 9) < 0.5
    places = flags.nonzero().tolist()

    def choose(*numbers):
        chosen, valid = torch_npu.npu_random_choice_with_mask(flags.npu(), *numbers)
        return chosen.tolist(), valid.tolist()

    assert choose(len(places) + 2) == (places + [[0, 0]] * 2, [True] * len(places) + [False] * 2)
    assert_ran("npu::npu_random_choice_with_mask", "precompiled")
    chosen, valid = choose(8)
    assert all(valid)
    assert len({tuple(place) for place in chosen if place in places}) == 8
    assert choose(8) != choose(8)
    assert choose(8, 1) == choose(8, 1) != choose(8, 1, 2)


def test_bad_arguments_are_refused():
    choose, ks, ps = torch_npu.npu_top_k_top_p_sample, torch.ones(2).int(), torch.ones(2)
    assert_refused("`top_k` has the shape", choose, sample(2, 5), ks[1:], ps)
    assert_refused("`q` has the shape", choose, sample(2, 5), ks, ps, sample(2, 4))
    assert_refused("`post_sample`", choose, sample(2, 5), ks, ps, post_sample="greedy")
    assert_refused("`count` is 0", torch_npu.npu_random_choice_with_mask, ps.bool(), 0)
