"""The functions and modules of torch_npu.contrib, against plain PyTorch on the CPU."""

import copy

import numpy as np
import pytest
import torch
from support import run_python, to_cpu, to_npu, with_gradients
from torch import nn
from torch.nn import functional as F

import torch_npu
from torch_npu import contrib
from torch_npu.contrib.module.multihead_attention import _MHAConfig

pytestmark = pytest.mark.filterwarnings("ignore:torch_npu.contrib:FutureWarning")
BOXES = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 40]])


def agree(function, formula, *arguments, tolerance=1e-4):
    actual = to_cpu(with_gradients(function)(*to_npu(arguments)))
    expected = with_gradients(formula)(*arguments)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def test_contrib_and_the_transfer_do_not_load_each_other():
    program = """if 1:
        import sys, torch_npu.contrib
        assert not hasattr(torch_npu.contrib, "transfer_to_npu")
        assert "torch_npu.contrib.module" not in sys.modules
        from torch_npu.contrib import *
        assert Focus and roll and "torch_npu.contrib.transfer_to_npu" not in sys.modules
    """
    finished = run_python("-c", program)
    assert finished.returncode == 0, finished.stderr


def test_small_functions():
    x = torch.randn(2, 3, 4, 5)
    agree(lambda x: contrib.roll(x, (1, -1), (1, 2)), lambda x: x.roll((1, -1), (1, 2)), x)
    agree(contrib.matmul_transpose, lambda a, b: a @ b.mT, x, x + 1)
    agree(
        lambda x: contrib.npu_fast_condition_index_put(x, x > 0, 3),
        lambda x: x.masked_fill(x > 0, 3),
        x,
    )
    agree(contrib.Mish(), F.mish, x)
    agree(contrib.Swish(), F.silu, x)


@pytest.mark.parametrize("shape", [(2, 3, 5, 4), (2, 16, 128, 4)])
def test_add_softmax_dropout(shape):
    mask = torch.randn(2, 1, 1, 4)
    agree(
        lambda x: contrib.fuse_add_softmax_dropout(False, nn.Identity(), mask.npu(), x, 16),
        lambda x: (x / 4 + mask).softmax(-1),
        torch.randn(shape),
    )


def test_fused_attention():
    def formula(x, gamma, beta):
        normal = F.layer_norm(x, [768], gamma, beta)
        q, k, v = (normal @ kernels + biases[:, None]).view(3, 2, 16, 12, 64).transpose(2, 3)
        return ((q @ k.mT / 8 + mask).softmax(-1) @ v).transpose(1, 2).reshape(32, 768) + normal

    def fused(x, *affine):
        tensors = to_npu((mask, *kernels, *biases))
        return sum(contrib.npu_fused_attention_with_layernorm(x, *tensors, *affine, 1 / 8, 1))

    mask, biases = torch.randn(2, 1, 16, 16), torch.randn(3, 768)
    kernels = torch.randn(3, 768, 768) / 32
    agree(fused, formula, torch.randn(32, 768), *torch.rand(2, 768))
    assert not contrib.npu_fused_attention(
        *to_npu((kernels[0, :32], mask, *kernels, *biases))
    ).any()
    with pytest.raises(RuntimeError, match="`hidden_states`"):
        contrib.npu_fused_attention(torch.ones(32, 64), mask, *kernels, *biases)


def test_multihead_attention(monkeypatch):
    plain, ours = nn.MultiheadAttention(8, 2, batch_first=True), contrib.MultiheadAttention(8, 2)
    state = plain.state_dict()
    ours.upgrade_state_dict_named(state, "")
    ours.npu().load_state_dict(state)
    q, kv, mask = torch.randn(2, 3, 8), torch.randn(2, 5, 8), torch.randn(2, 2, 3, 5)
    assert ours(q, kv, kv, 2, 3, 5) == (None, None)
    monkeypatch.setattr(_MHAConfig, "use_fussion_mha", True)
    agree(
        lambda q, kv: ours(q, kv, kv, 2, 3, 5, mask.npu())[0].view(2, 3, 8),
        lambda q, kv: plain(q.view(2, 3, 8), *[kv.view(2, 5, 8)] * 2, attn_mask=mask.flatten(0, 1))[
            0
        ],
        q.flatten(0, 1),
        kv.flatten(0, 1),
    )
    with pytest.warns(UserWarning, match="ignores add_zero_attn"):
        contrib.MultiheadAttention(8, 2, add_zero_attn=True)


def test_box_functions():
    boxes = BOXES.npu()
    with pytest.warns(FutureWarning, match="use torch_npu.npu_iou"):
        overlaps = contrib.npu_iou(boxes[:1] / 100, boxes / 100, is_normalized=True)
    assert overlaps.tolist() == [pytest.approx([1, 0.81, 0], abs=0.01)]
    assert contrib.npu_giou(boxes, boxes).tolist() == [[pytest.approx(1)]] * 3
    for loss in (contrib.npu_diou, contrib.npu_ciou):
        assert loss(boxes.t(), boxes.t()).tolist() == [pytest.approx([1] * 3)]
    deltas = contrib.npu_bbox_coder_encode_xyxy2xywh(boxes, boxes.flip(0), stds=[2] * 4)
    decoded = contrib.npu_bbox_coder_decode_xywh2xyxy(boxes, deltas, stds=[2] * 4)
    torch.testing.assert_close(decoded.cpu(), BOXES.flip(0), rtol=0, atol=0.05)
    same = contrib.npu_bbox_coder_encode_yolo(boxes.long(), boxes, torch.ones(3).npu())
    assert same.tolist() == [[0.5, 0.5, 0, 0]] * 3
    flags = contrib.npu_single_level_responsible_flags([2, 2], boxes, [16, 16], 1)
    assert flags.tolist() == [1, 0, 0, 1]


def test_multiclass_nms():
    scores = torch.tensor([[0.5, 0, 1], [1, 0, 1], [0, 0.5, 1]], device="npu")
    found, classes = contrib.npu_multiclass_nms(
        BOXES.npu(), scores, max_num=3, score_factors=scores.new_tensor([1, 1, 0.5])
    )
    assert found.tolist() == [[1, 1, 10, 10, 1], [20, 20, 30, 40, 0.25], [0] * 5]
    assert classes.tolist() == [0, 1, 0]


def test_region_modules():
    x, whole = torch.randn(1, 4, 4, 6), torch.tensor([[0.0, 0, 0, 6, 4]], device="npu")
    agree(lambda x: contrib.ROIAlign((2, 3), 1, 2)(x, whole), nn.AvgPool2d(2), x)
    inclusive = torch.tensor([0.0, 0, 0, 5, 3], device="npu").view(1, 5, 1)
    pool = contrib.PSROIPool(1, 1, 1, 1, 4)
    agree(lambda x: pool(x, inclusive), nn.AdaptiveAvgPool2d(1), x)


def test_deformable_convolution():
    x, packed = torch.randn(2, 2, 5, 5), contrib.DCNv2(2, 3, (3, 2), stride=2, padding=1)
    assert list(packed.state_dict()) == ["weight", "bias", "conv_offset.weight", "conv_offset.bias"]
    agree(copy.deepcopy(packed).npu(), lambda x: F.conv2d(x, packed.weight, None, 2, 1) / 2, x)
    bare = contrib.ModulatedDeformConv(2, 3, 1, bias=False, pack=False).npu()
    down = torch.tensor([1.0, 0], device="npu").view(2, 1, 1).expand(2, 2, 5, 5)
    agree(
        lambda x: bare((x, down, down[:, :1])),
        lambda x: F.conv2d(F.pad(x, [0, 0, -1, 1]), bare.weight.cpu()),
        x,
    )


def test_channel_shuffle():
    def formula(a, b):
        return torch.stack([a, b], 2).flatten(1, 2)

    halves = torch.randn(2, 2, 3, 4, 4)
    agree(contrib.ChannelShuffle(6, split_shuffle=False), formula, *halves)
    agree(lambda *x: contrib.ChannelShuffle(6)(*x)[1], lambda *x: formula(*x)[:, 3:], *halves)


def test_label_smoothing():
    agree(
        contrib.LabelSmoothingCrossEntropy(5, 0.2),
        nn.CrossEntropyLoss(label_smoothing=0.25),
        torch.randn(3, 5),
        torch.tensor([4, 0, 2]),
    )


def test_focus():
    focus = contrib.Focus(1, 2, 3)
    assert list(focus.state_dict())[:2] == ["conv.conv.weight", "conv.bn.weight"]
    agree(
        copy.deepcopy(focus).npu(),
        lambda x: focus.conv(F.pixel_unshuffle(x.mT, 2).mT),
        torch.randn(2, 1, 4, 6),
    )


def test_bidirectional_lstm():
    plain, ours = nn.LSTM(3, 4, bidirectional=True), contrib.BiLSTM(3, 4).npu()
    for rnn, suffix in ((ours.fw_rnn, ""), (ours.bw_rnn, "_reverse")):
        rnn.load_state_dict({key: getattr(plain, key + suffix) for key in rnn.state_dict()})
    agree(ours, lambda x: plain(x)[0], torch.randn(5, 2, 3))


@pytest.mark.parametrize(
    ("name", "rank"),
    [("BatchNorm1d", 3), ("BatchNorm2d", 4), ("BatchNorm3d", 5), ("SyncBatchNorm", 4)],
)
def test_batch_norms(name, rank):
    ours = getattr(contrib, f"Fast{name}")(3).npu()
    agree(ours, getattr(nn, name)(3), torch.randn([3] * rank))
    assert (ours.num_batches_tracked.dtype, ours.num_batches_tracked.item()) == (torch.int32, 1)


@pytest.mark.parametrize(
    ("name", "enable"),
    [("NpuCachedDropout", "enable_dropout_ensemble"), ("NpuDropPath", "enable_droppath_ensemble")],
)
def test_ensembles_drop_from_their_second_step(name, enable):
    layer, x = getattr(contrib, name)(0.5), torch.ones(67, 2, device="npu")
    getattr(layer, enable)(layer)
    assert layer(x) is x
    steps = layer(x), layer(x)
    assert [set(step.flatten().tolist()) for step in steps] == [{0, 2}] * 2
    assert not torch.equal(*steps)
    assert steps[0][:, 0].equal(steps[0][:, 1]) == (name == "NpuDropPath")


def test_other_dropouts():
    layer, x = contrib.NpuPreGenDropout(0.75), torch.ones(200, device="npu")
    with pytest.raises(RuntimeError, match="enable_dropout_ensemble"):
        layer(x)
    layer.enable_dropout_ensemble(layer)
    assert layer([x.shape, x.dtype, x.device]).shape == (32,)
    for dropout in (layer.eval(), contrib.DropoutWithByteMask(0.75)):
        assert set(dropout(x).tolist()) == {0, 4}
    assert contrib.DropoutWithByteMask().eval()(x) is x


def test_prefetcher():
    batches = contrib.Prefetcher(torch.arange(4).view(2, 2), torch_npu.npu.Stream())
    for expected in ([0, 1], [2, 3]):
        assert [(t.device.type, t.item()) for t in batches.next()] == [("npu", n) for n in expected]
    assert batches.next() == batches.next() == (None, None)


def test_color_jitter():
    image = np.linspace(50, 100, 24, dtype=np.float32).reshape(2, 4, 3)
    np.testing.assert_allclose(contrib.FusedColorJitter()(image), image, rtol=1e-6)
    gains = contrib.FusedColorJitter(hue=0.5)(image) / image
    np.testing.assert_allclose(gains, gains.mean(), rtol=1e-5)
    with pytest.raises(ValueError, match="`contrast`"):
        contrib.FusedColorJitter(contrast=-1)
