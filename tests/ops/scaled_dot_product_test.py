import copy

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, assert_ran, check, loose, sample, to_cpu, to_npu, with_gradients
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

import cardless

FORWARD = "aten::_scaled_dot_product_fused_attention_overrideable"
QUERIES, KEYS = 203, 421  # Each is more than a tile.


def heads(dtype, queries=QUERIES, keys=KEYS):
    shapes = [(queries, 4, 24), (keys, 2, 24), (keys, 2, 10)]
    return [sample(2, *shape, dtype=dtype).transpose(1, 2) for shape in shapes]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mask", ["none", "causal", "bool", "bias"])
def test_matches_the_formula_with_its_gradients(mask, dtype, mode):
    kept = torch.rand(2, 1, QUERIES, KEYS) < 0.5
    kept[0, 0, 5] = False
    masks = {"bool": [kept], "bias": [sample(4, 1, KEYS, dtype=dtype)]}.get(mask, [])
    options = {"is_causal": mask == "causal", "scale": 0.3, "enable_gqa": True}
    attend = with_gradients(lambda *x: F.scaled_dot_product_attention(*x, **options))
    how = {"op": f"{FORWARD}_backward", "path": mode, "exact": dtype, **loose(dtype)}
    check(attend, *heads(dtype), *masks, **how)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("queries", "keys", "width"), [(1, 401, 117), (3, 17, 64), (7, 7, 1), (30, 33, 35), (63, 5, 16)]
)
@pytest.mark.parametrize("is_causal", [False, True])
def test_small_and_thin_products(is_causal, queries, keys, width, dtype, mode):
    def attend(*padded):
        tensors = (x[:, :, 1:-1, 1:-1] for x in padded)
        return F.scaled_dot_product_attention(*tensors, is_causal=is_causal)

    # A read beyond the end of a row, or past the last row, would meet a NaN.
    shapes = [(1, 2, rows, width) for rows in (queries, keys, keys)]
    padded = [F.pad(sample(*shape, dtype=dtype), [1] * 4, value=torch.nan) for shape in shapes]
    how = {"op": f"{FORWARD}_backward", "path": mode, "exact": dtype, **loose(dtype)}
    check(with_gradients(attend), *padded, **how)


def test_memory_does_not_grow_with_the_square_of_the_sequence():
    x = torch.randn(1, 1, 2048, 8, device="npu", requires_grad=True)
    torch.npu.reset_peak_memory_stats()
    before = torch.npu.memory_allocated()
    F.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
    assert torch.npu.max_memory_allocated() - before < 10 * x.nbytes


def test_dropout_drops_its_share_and_the_backward_pass_repeats_it(mode):
    zeros = torch.zeros(1, 2, 400, 400, device="npu")
    identity = torch.eye(400, device="npu").expand_as(zeros)
    weights = F.scaled_dot_product_attention(zeros, zeros, identity, dropout_p=0.3).cpu()
    assert weights.unique().tolist() == pytest.approx([0, 1 / 400 / 0.7])
    for dims in [(0, 1, 2), (0, 1, 3)]:
        assert ((weights == 0).float().mean(dims) - 0.3).abs().max() < 0.08

    def attend(*tensors):
        torch.manual_seed(1)
        return F.scaled_dot_product_attention(*tensors, dropout_p=0.3, enable_gqa=True)

    leaves = [tensor.requires_grad_() for tensor in to_npu(heads(torch.float64, 5, 7))]
    assert torch.autograd.gradcheck(attend, leaves, fast_mode=True)
    assert f"{FORWARD}_backward" in cardless.stats()[mode]


def test_what_the_plugin_does_not_take_is_composed(mode):
    query, key, _ = heads(torch.float32, 5, 7)
    how = {"op": "aten::bmm", "path": mode, **loose(torch.float32)}
    check(F.scaled_dot_product_attention, query[None, :, :2], key[None], key[None], **how)
    check(torch.vmap(F.scaled_dot_product_attention), *[key[None]] * 3, **how)
    with sdpa_kernel(SDPBackend.MATH):
        check(F.scaled_dot_product_attention, key, key, key, **how)
    assert FORWARD not in cardless.stats()[mode]


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_inference_paths_of_the_transformer_modules(norm_first, mode):
    layer = nn.TransformerEncoderLayer(16, 4, 24, batch_first=True, norm_first=norm_first).eval()
    x, padding = sample(2, 9, 16), torch.arange(9) >= torch.tensor([[6], [9]])
    how = {"path": mode, **loose(torch.float32)}

    def encode(x, padding):
        return copy.deepcopy(layer).to(x.device)(x, src_key_padding_mask=padding)

    def attend(x, padding):
        return copy.deepcopy(layer.self_attn).to(x.device)(x, x, x, key_padding_mask=padding)

    check(encode, x, padding, op="aten::_transformer_encoder_layer_fwd", **how)
    check(attend, x, padding, op="aten::_native_multi_head_attention", **how)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("fill", [-300, -1e4, -1e9, "least"])
def test_gradients_in_rows_that_a_large_mask_fills(fill, dtype, mode):
    # With left padding, the causal rows of the padding itself see only masked keys.
    fill = torch.finfo(dtype).min if fill == "least" else fill
    mask = torch.full((QUERIES, KEYS), fill, dtype=dtype).triu(1)
    mask[:, :50] = fill

    def formula(query, key, value):
        key, value = (x.float().repeat_interleave(2, 1) for x in (key, value))
        # In float32, since the mask absorbs the scores there as it does on the device.
        weights = (query.float() @ key.mT * 0.25 + mask.float()).softmax(-1)
        return (weights @ value).to(dtype)

    def attend(*tensors):
        return F.scaled_dot_product_attention(*tensors, mask.npu(), scale=0.25, enable_gqa=True)

    # Small whole numbers make the scores exact, so both sides round them alike.
    tensors = [x.round() for x in heads(dtype)]
    actual = with_gradients(attend)(*to_npu(tensors))
    assert_ran(f"{FORWARD}_backward", mode)
    torch.testing.assert_close(to_cpu(actual), with_gradients(formula)(*tensors), **loose(dtype))
