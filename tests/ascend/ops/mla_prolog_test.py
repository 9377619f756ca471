import functools

import pytest
import torch
from small_float_formula import E4M3, HIF8, code_of, decode, random_codes
from support import assert_ran, sample, to_cpu, to_npu
from vendor_support import assert_card_refuses, assert_refused

import cardless
import torch_npu

BF16 = torch.bfloat16
HIDDEN, RANK, HEADS, PLAIN, ROTARY, LATENT = 48, 32, 2, 16, 16, 512
SLOTS = torch.tensor([[3, 40, -1], [17, 0, 63]])


def operands(mode=0, tokens=(2, 3), latent=LATENT):
    """Returns the positional arguments before the caches, and the scales."""
    count = torch.Size(tokens).numel()
    low, up = (torch.int8 if mode >= least else BF16 for least in (2, 1))
    columns = {"dq": RANK, "uq_qr": HEADS * (PLAIN + ROTARY), "dkv_kr": latent + ROTARY}
    tensors = [
        sample(*tokens, HIDDEN, dtype=low),
        sample(HIDDEN, RANK, dtype=low),
        sample(RANK, columns["uq_qr"], dtype=up),
        sample(HEADS, PLAIN, latent, dtype=BF16),
        sample(HIDDEN, columns["dkv_kr"], dtype=low),
        *(sample(size, dtype=BF16) for size in (RANK, latent)),
        *(sample(*tokens, ROTARY, dtype=BF16) for _ in range(2)),
    ]
    names = [[], ["uq_qr"], columns][mode]
    scales = {f"dequant_scale_w_{name}": torch.rand(1, columns[name]) / 99 for name in names}
    if mode == 1:
        scales["smooth_scales_cq"] = torch.rand(1, RANK) + 0.5
    if mode == 2:
        scales["dequant_scale_x"] = torch.rand(count, 1) / 99
    return tensors, scales


def caches(rows=(4, 16), dtypes=(BF16, BF16)):
    return [sample(*rows, 1, n, dtype=d) for n, d in zip((LATENT, ROTARY), dtypes, strict=True)]


def rms(x, gamma):
    return x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * gamma


def rotate(first, second, cos, sin):
    return torch.cat([first, second], -1) * cos + torch.cat([-second, first], -1) * sin


def prolog(tensors, scales, gains=(1, 1)):
    """Returns the two queries, the two cache entries and the compressed query, by token."""
    x, down, up, absorbing, down_kv, gamma_q, gamma_kv, sin, cos = (t.double() for t in tensors)
    x, sin, cos = (t.flatten(0, -2) for t in (x, sin, cos))
    x = x * scales.get("dequant_scale_x", 1)
    norm = rms(x @ down * scales.get("dequant_scale_w_dq", 1), gamma_q) * gains[0]
    norm = norm * scales.get("smooth_scales_cq", 1)
    heads = (norm @ up * scales.get("dequant_scale_w_uq_qr", 1)).unflatten(1, (HEADS, -1))
    both = x @ down_kv * scales.get("dequant_scale_w_dkv_kr", 1)
    return (
        torch.einsum("thd,hdl->thl", heads[..., :PLAIN], absorbing),
        rotate(heads[..., PLAIN::2], heads[..., PLAIN + 1 :: 2], cos[:, None], sin[:, None]),
        rms(both[:, :LATENT], gamma_kv) * gains[1],
        rotate(both[:, LATENT::2], both[:, LATENT + 1 :: 2], cos, sin),
        norm,
    )


def stored(cache, entries, slots, is_nz=False):
    """Returns a copy of `cache` with the entries in their slots."""
    result = cache.double()
    piece = 32 // cache.element_size()
    for entry, slot in zip(entries, slots.flatten().tolist(), strict=True):
        block, row = divmod(slot, 16)
        if slot >= 0 and is_nz:
            result[block].view(-1, 16, piece)[:, row] = entry.view(-1, piece)
        elif slot >= 0:
            result[block, row, 0] = entry
    return result


def assert_near(actual, expected, error=0.025):
    expected = expected.double().reshape(actual.shape)
    tolerance = error * expected.abs().max().item()
    torch.testing.assert_close(actual.double(), expected, rtol=0, atol=tolerance)


def run(op, path, *arguments, **options):
    """Returns the results, and the last two arguments afterwards."""
    arguments, options = to_npu((arguments, options))
    cardless.reset_stats()
    results = to_cpu((op(*arguments, **options), arguments[-2:]))
    assert_ran(f"{'atb' if 'slotmapping' in options else 'npu'}::{op.__name__}", path)
    return results


@pytest.mark.parametrize("cache_mode", ["PA_BSND", "PA_NZ"])
def test_first_version(cache_mode, mode):
    tensors, _ = operands()
    before = caches()
    query, rope, *entries, _ = prolog(tensors, {})
    results, after = run(
        torch.ops.npu.npu_mla_prolog, mode, *tensors, SLOTS, *before, cache_mode=cache_mode
    )
    assert [r.shape for r in results[:2]] == [(2, 3, HEADS, LATENT), (2, 3, HEADS, ROTARY)]
    wanted = [
        stored(*pair, SLOTS, "NZ" in cache_mode) for pair in zip(before, entries, strict=True)
    ]
    for pair in zip([*results, *after], [query, rope, *wanted, *wanted], strict=True):
        assert_near(*pair)


@pytest.mark.parametrize("weights", [0, 1, 2])
def test_third_version(weights, mode):
    tensors, scales = operands(weights, (6,))
    before = caches()
    query, rope, *entries, norm = prolog(tensors, scales, (0.5, 3))
    options = scales | {"weight_quant_mode": weights, "qc_qr_scale": 0.5, "kc_scale": 3.0}
    options |= {"cache_index": SLOTS.flatten(), "query_norm_flag": True}
    results, after = run(torch.ops.npu.npu_mla_prolog_v3, mode, *tensors, *before, **options)
    assert results[2].shape == (0,)
    wanted = [stored(*pair, SLOTS) for pair in zip(before, entries, strict=True)]
    actual = [*results[:2], results[3] * (results[4] if weights else 1), *after]
    for pair in zip(actual, [query, rope, norm, *wanted], strict=True):
        assert_near(*pair)

    copies, untouched = run(
        torch.ops.npu.npu_mla_prolog_v3_functional, mode, *tensors, *before, **options
    )
    torch.testing.assert_close([*copies, *untouched], [*results, *after, *before], rtol=0, atol=0)


def test_int8_query_and_cache(mode):
    tensors, scales = operands(2)
    before = caches(dtypes=(torch.int8, BF16))
    query, rope, latent, _, _ = prolog(tensors, scales)
    scales["quant_scale_ckv"] = torch.tensor([[30.0] + [1.0] * (LATENT - 1)])
    results, _ = run(torch.ops.npu.npu_mla_prolog_v2, mode, *tensors, SLOTS, *before, **scales)
    assert results[0].dtype == torch.int8
    assert_near(results[0].flatten(0, 1) * results[4], query)
    assert_near(results[1].flatten(0, 1) * results[4] / 30, rope)
    assert_near(results[2], stored(before[0], (latent * 30).clamp(-128, 127), SLOTS))


def test_caches_by_channel(mode):
    tensors, scales = operands(1)
    before = caches(dtypes=(torch.int8, torch.int8))
    entries = prolog(tensors, scales)[2:4]
    gains = [torch.rand(1, LATENT) * 30, torch.rand(1, ROTARY) * 9]
    scales |= {"quant_scale_ckv": gains[0], "quant_scale_ckr": gains[1]}
    results, after = run(torch.ops.npu.npu_mla_prolog_v2, mode, *tensors, SLOTS, *before, **scales)
    assert results[4].shape == (1,)
    for cache, old, entry, gain in zip(after, before, entries, gains, strict=True):
        assert_near(cache, stored(old, (entry * gain).clamp(-128, 127), SLOTS))


def test_cache_by_tile(mode):
    tensors, scales = operands(2, (6,))
    _, _, latent, rope, _ = prolog(tensors, scales)
    scales |= {"weight_quant_mode": 2, "kv_cache_quant_mode": 3, "cache_mode": "TND"}
    scales |= {"ckvkr_repo_mode": 1, "quant_scale_repo_mode": 1}
    scales["k_nope_clip_alpha"] = torch.tensor([0.5])
    before = sample(6, 1, LATENT + 2 * ROTARY + 16, dtype=torch.int8), torch.empty(0, dtype=BF16)
    _, (cache, _) = run(torch.ops.npu.npu_mla_prolog_v3, mode, *tensors, *before, **scales)
    codes, rope_bytes, scale_bytes = cache.split([LATENT, 2 * ROTARY, 16], -1)
    tiles = latent.view(6, 4, 128)
    limits = tiles.abs().amax(-1, keepdim=True) / 2
    assert_near(scale_bytes.view(torch.float32), limits / 127)
    assert_near(codes, tiles.clamp(-limits, limits) / limits * 127)
    assert_near(rope_bytes.view(BF16), rope)


@pytest.mark.parametrize(
    ("tokens", "ends", "slots"),
    [
        ((20,), [18, 18, 20], [*range(32, 48), 0, 1, 48, 49]),
        ((3, 2), None, [32, 33, 0, 1, 48, 49]),
    ],
)
def test_tokens_in_blocks(tokens, ends, slots, mode):
    tensors, _ = operands(tokens=tokens)
    before = caches()
    options = {"cache_index": torch.tensor([2, 0, 3]), "cache_mode": "PA_BLK_BSND"}
    if ends:
        options["actual_seq_len"] = torch.tensor(ends, dtype=torch.int32)
    _, after = run(torch.ops.npu.npu_mla_prolog_v3, mode, *tensors, *before, **options)
    for cache, old, entries in zip(after, before, prolog(tensors, {})[2:4], strict=True):
        assert_near(cache, stored(old, entries, torch.tensor(slots)))


def test_no_tokens(mode):
    tensors, _ = operands(tokens=(0,))
    before = caches()
    results = torch_npu.npu_mla_prolog(*to_npu([*tensors, SLOTS[0, :0], *before]))
    assert results[0].shape == (0, HEADS, LATENT)
    assert torch.equal(results[2].cpu(), before[0])


def test_refusals():
    tensors, _ = operands()
    op = torch_npu.npu_mla_prolog_v3
    arguments = [*tensors, *caches()]
    assert_refused("`cache_index` is None", op, *arguments)
    assert_refused("`kv_cache` has the shape", op, *arguments, cache_mode="BSND")
    assert_refused("`token_x` has the dtype", op, *arguments, weight_quant_mode=2)
    assert_refused("`token_x_dtype` has to be hifloat8", op, *arguments, weight_quant_mode=5)
    with pytest.raises(IndexError, match="slot 64 is out of bounds"):
        op(*to_npu(arguments), cache_index=(SLOTS + 1).npu())[0].cpu()
    narrow = [*operands(latent=32)[0], *(sample(2, 3, 1, n, dtype=BF16) for n in (32, ROTARY))]
    assert_card_refuses("only 512", op, *narrow, cache_mode="BSND")


@pytest.mark.parametrize("cache_mode", ["krope_ctkv", "nzcache", "int8_nzcache"])
@pytest.mark.parametrize("is_static", [False, True])
def test_atb_preprocess(cache_mode, is_static, mode):
    columns = [LATENT + ROTARY + RANK, HEADS * (PLAIN + ROTARY)]
    stages = [
        [
            *(sample(depth, dtype=BF16) for _ in range(2)),
            sample(count, depth, dtype=torch.int8),
            torch.rand(count) / 999,
        ]
        for depth, count in zip((64, RANK), columns, strict=True)
    ]
    x, gamma, cos, sin = (sample(*s, dtype=BF16) for s in [(6, 64), [LATENT], *[(6, ROTARY)] * 2])
    absorbing = sample(HEADS, PLAIN, LATENT, dtype=BF16)
    options = {"slotmapping": SLOTS.flatten().int(), "cache_mode": cache_mode}
    for i in range(2 * is_static):
        options["quant_mode"] = "per_tensor_quant_asymm"
        options[f"quant_scale{i}"] = torch.tensor([0.0625], dtype=BF16)
        options[f"quant_offset{i}"] = torch.tensor([3], dtype=torch.int8)
        options[f"bias{i}"] = sample(columns[i], dtype=torch.int32) * 50

    def project(x, i):
        gain, shift, weight, descale = (t.double() for t in stages[i])
        y = rms(x, gain) + shift
        if is_static:
            return ((y * 16 + 3).clamp(-128, 127) @ weight.T + options[f"bias{i}"]) * descale
        return y @ weight.T * descale

    latent, key_rope, low = project(x.double(), 0).split([LATENT, ROTARY, RANK], 1)
    heads = project(low, 1).unflatten(1, (HEADS, -1))
    query = torch.einsum("thd,hdl->thl", heads[..., :PLAIN], absorbing.double())
    latent = rms(latent, gamma)
    is_int8 = "int8" in cache_mode
    if is_int8:
        gains = (torch.tensor([[100], [50]]) / query.abs().max()).to(BF16)
        options |= {"q_nope_scale": gains[:, 0], "ctkv_scale": torch.tensor([0.0625], dtype=BF16)}
        query, latent = query * gains, (latent * 16).clamp(-128, 127)
    before = caches(dtypes=(torch.int8 if is_int8 else BF16, BF16))
    expected = [
        query,
        stored(before[0], latent, SLOTS, "nz" in cache_mode),
        rotate(*heads[..., PLAIN:].chunk(2, -1), cos[:, None], sin[:, None]),
        stored(before[1], rotate(*key_rope.chunk(2, -1), cos, sin), SLOTS, "nz" in cache_mode),
    ]
    if is_static:
        stages[0][2] = stages[0][2].view(1, -1, 2, 32).transpose(1, 2).contiguous()
    arguments = [x, *stages[0], *stages[1], gamma, cos, sin, absorbing, *before]
    results, _ = run(torch.ops.atb.npu_mla_preprocess, mode, *arguments, **options)
    for pair in zip(results, expected, strict=True):
        assert_near(*pair)

    arguments, options = to_npu((arguments, options))
    out = {f"q_out{i}": torch.empty_like(results[2 * i], device="npu") for i in range(2)}
    out |= {"kv_cache_out0": arguments[-2], "kv_cache_out1": arguments[-1]}
    written = torch_npu.atb.npu_mla_preprocess(*arguments, **options, **out)
    assert written[1] is arguments[-2]
    torch.testing.assert_close(to_cpu(written), results, rtol=0, atol=0)


@pytest.mark.usefixtures("on_950")
@pytest.mark.parametrize(("weights", "kind"), [(3, E4M3), (4, E4M3), (5, HIF8)])
@pytest.mark.parametrize("caching", [0, 1, 3])
def test_small_floats(weights, kind, caching, mode):
    tensors, _ = operands(tokens=(6,))
    tensors[5] = sample(64, dtype=BF16)
    exact = list(tensors)
    options = {"weight_quant_mode": weights, "kv_cache_quant_mode": caching, "cache_mode": "TND"}
    shapes = [(6, 64), (64, 64), (64, HEADS * (PLAIN + ROTARY)), (64, LATENT + ROTARY)]
    for i, name, shape in zip((0, 1, 2, 4), ("x", "dq", "uq_qr", "dkv_kr"), shapes, strict=True):
        tensors[i], values = random_codes(kind, *shape)
        if weights == 3:
            powers = torch.randint(-3, 0, (shape[i > 0], 2))
            scales = (powers + 127).byte().view(torch.float8_e8m0fnu)
            gains = (2.0**powers).repeat_interleave(32, 1)
            exact[i] = values * (gains.T if i else gains)
        else:
            scales = torch.rand((1, shape[1]) if i else (6, 1))
            exact[i] = values * scales
        options[f"dequant_scale_w_{name}" if i else "dequant_scale_x"] = scales
        options[f"weight_{name}_dtype" if i else "token_x_dtype"] = code_of(kind)
    query, rope, latent, _, norm = prolog(exact, {})
    before = caches((6,))
    if caching:
        width = LATENT + (2 * ROTARY + 16) * (caching == 3)
        before[0] = random_codes(kind, 6, 1, width)[0]
        options["kv_cache_dtype"] = code_of(kind)
    if caching == 1:
        options |= {"quant_scale_ckv": torch.tensor([2.0]), "query_quant_mode": 1}
    if caching == 3:
        options |= {"ckvkr_repo_mode": 1, "quant_scale_repo_mode": 1}
    op = torch.ops.npu.npu_mla_prolog_v3
    results, (cache, _) = run(op, mode, *tensors, *before, query_norm_flag=True, **options)

    # The scales put HiFloat8 at the end of its range, where it has one bit of mantissa.
    near = functools.partial(assert_near, error=0.3 if kind == HIF8 else 0.12)
    near(
        decode(results[3], kind)
        * results[4].double().repeat_interleave(32 if weights == 3 else 64, 1),
        norm,
    )
    if caching == 1:
        near(decode(results[0], kind) * results[2], query)
        near(results[1] * results[2] / 2, rope)
        near(decode(cache, kind) / 2, latent)
        return
    near(results[0], query)
    near(results[1], rope)
    if caching == 3:
        scales = cache.view(torch.uint8)[..., -16:].view(torch.float32)
        cache = decode(cache[..., :LATENT], kind) * scales.repeat_interleave(128, -1)
    near(cache, latent)
