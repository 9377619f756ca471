"""Faults from public bug trackers that showed only on an Ascend card, each reduced."""

import os

import pytest
import torch
import torch.nn.functional as F

import cardless
import torch_npu

os.environ.update(CARDLESS_SANITIZE="1", CARDLESS_RULES="enforce")
HALF, BFLOAT = torch.float16, torch.bfloat16


def randn(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).npu()


def rotary_table_in_float64():
    angles = torch.arange(8, dtype=torch.float64, device="npu")
    angles.cos().repeat_interleave(2)


def rotary_table_of_complex_numbers():
    table = torch.polar(torch.ones(8, 4), torch.rand(8, 4)).npu()
    table[torch.arange(3, device="npu")]


def padding_mask_that_broadcasts():
    x = randn(2, 16, 2, 8, dtype=HALF)
    mask = torch.zeros(2, 1, 1, 16, dtype=torch.bool, device="npu")
    torch_npu.npu_fusion_attention(x, x, x, 2, "BSND", atten_mask=mask)


def norm_without_weights():
    torch_npu.npu_rms_norm(randn(2, 16), None)


def patches_in_ten_dimensions():
    patches = randn(1, 1, 2, 3, 2, 2, 2, 2, 2, 2)
    patches.permute(0, 1, 4, 7, 5, 8, 3, 2, 6, 9).reshape(1, 16, -1)


def schedule_in_float64():
    torch.linspace(0, 1, 4, dtype=torch.float64).npu().expm1()


def float_activations_in_a_bfloat16_norm():
    torch.nn.LayerNorm(8, device="npu", dtype=BFLOAT)(randn(2, 8))


def float_activations_in_a_half_rms_norm():
    torch_npu.npu_rms_norm(randn(2, 16), randn(16, dtype=HALF))


def joined_hashes():
    torch.cat([torch.zeros(2, dtype=torch.uint64).npu()] * 2)


def float8_weights():
    randn(4, dtype=BFLOAT).to(torch.float8_e4m3fn)


def decoder_in_channels_last():
    F.conv2d(randn(1, 2, 4, 4).contiguous(memory_format=torch.channels_last), randn(2, 2, 1, 1))


def half_scale_in_a_quantised_product():
    x = torch.ones(16, 16, dtype=torch.int8).npu()
    torch_npu.npu_quant_matmul(x, x, randn(16, dtype=HALF), output_dtype=HALF)


def probabilities_of_another_dtype():
    k = torch.ones(2, dtype=torch.int32).npu()
    torch_npu.npu_top_k_top_p(randn(2, 32, dtype=BFLOAT), torch.full((2,), 0.9).npu(), k)


def short_mask_in_prefill():
    x, mask = randn(1, 2, 32, 16, dtype=HALF), torch.zeros(16, 16, dtype=torch.bool).npu()
    torch_npu.npu_fused_infer_attention_score(
        x, x, x, atten_mask=mask, num_heads=2, input_layout="BNSD"
    )


def samples_drawn_on_a_side_stream():
    main, side = torch.npu.current_stream(), torch.npu.Stream()
    with torch.npu.stream(side):
        noise = torch.empty(4321, device="npu").exponential_()
    main.wait_stream(side)
    noise.argmax()
    del noise
    with torch.npu.stream(side):
        torch.empty(4321, device="npu").exponential_()


def counts_read_before_their_download():
    counts = torch.ones(4, device="npu").to("cpu", non_blocking=True)
    counts.tolist()


def staging_buffer_refilled():
    staging = torch.zeros(4, pin_memory=True)
    for step in range(2):
        staging.numpy()[:] = step
        staging.to("npu", non_blocking=True)


def padding_rows_in_a_batch():
    hidden = torch.empty(4, 8, device="npu")
    hidden[:3] = randn(3, 8)
    hidden.softmax(-1).sum(0).topk(2).indices.tolist()


def fused_encoder_layer():
    if "aten::_transformer_encoder_layer_fwd" in torch_npu._rules.KERNELS.overloads:
        pytest.skip("the imitated release has gained this kernel")
    layer = torch.nn.TransformerEncoderLayer(8, 2, batch_first=True).npu().eval()
    with torch.no_grad():
        layer(randn(1, 4, 8))


RAISED = {
    "huggingface/diffusers#10428": (rotary_table_in_float64, "DT_DOUBLE"),
    "huggingface/diffusers#12979": (rotary_table_of_complex_numbers, "DT_COMPLEX64"),
    "huggingface/diffusers#13490": (padding_mask_that_broadcasts, "atten_mask"),
    "huggingface/diffusers#14380": (norm_without_weights, "gamma"),
    "sgl-project/sglang#14159": (patches_in_ten_dimensions, "larger than 8 dimensions"),
    "sgl-project/sglang#29011": (schedule_in_float64, "aclnnExpm1"),
    "sgl-project/sglang#21633": (decoder_in_channels_last, "ERR01007"),
    "sgl-project/sglang#36432": (probabilities_of_another_dtype, r"\bp\b"),
    "vllm-project/vllm-omni#6664": (float_activations_in_a_bfloat16_norm, "same dtype"),
    "vllm-project/vllm-omni#6639": (float_activations_in_a_half_rms_norm, "aclnnRmsNorm"),
    "vllm-project/vllm-ascend#6636": (half_scale_in_a_quantised_product, "scale"),
    "vllm-project/vllm-ascend#15503": (short_mask_in_prefill, "atten_mask"),
    "Ascend/pytorch#83": (joined_hashes, "DT_UINT64"),
    "Ascend/pytorch#100": (float8_weights, "561103"),
}
FOUND = {
    "vllm-project/vllm-ascend#13394": (samples_drawn_on_a_side_stream, "reused-block"),
    "vllm-project/vllm-ascend#3372": (counts_read_before_their_download, "pinned-race"),
    "vllm-project/vllm-ascend#16428": (staging_buffer_refilled, "pinned-race"),
    "vllm-project/vllm-ascend#9687": (padding_rows_in_a_batch, "unwritten-value"),
    "Ascend/pytorch#51": (fused_encoder_layer, "cpu-fallback"),
}


@pytest.mark.parametrize(("fault", "message"), RAISED.values(), ids=RAISED)
def test_it_raises(fault, message):
    with pytest.raises(RuntimeError, match=message):
        fault()


@pytest.mark.filterwarnings("ignore:CAUTION")
@pytest.mark.parametrize(("fault", "rule"), FOUND.values(), ids=FOUND)
def test_it_is_found(fault, rule):
    before = len(cardless.findings())
    fault()
    torch.npu.synchronize()
    assert [finding.rule for finding in cardless.findings()[before:]] == [rule]
