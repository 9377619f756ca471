import copy

import pytest
import torch
from support import FLOATS, assert_ran, cast_floats, loose, sample, to_cpu, to_npu
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.utils._pytree import tree_leaves

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def forward_and_backward(layer, x, lengths=None, used=slice(None)):
    x = x.detach().requires_grad_()
    result = layer(x if lengths is None else pack_padded_sequence(x, lengths, enforce_sorted=False))
    if isinstance(result[0], PackedSequence):
        result = result[0].data, result[1]
    outputs = tree_leaves(result)
    loss = sum((output * output).sum() for output in outputs[used])
    return [output.detach() for output in outputs], torch.autograd.grad(
        loss, [x, *layer.parameters()]
    )


def compare(layer, x, path, **options):
    dtype = x.dtype
    layer.to(dtype)
    actual = to_cpu(forward_and_backward(copy.deepcopy(layer).npu(), to_npu(x), **options))
    is_lstm = isinstance(layer, (nn.LSTM, nn.LSTMCell))
    assert_ran(f"aten::_thnn_fused_{'lstm' if is_lstm else 'gru'}_cell", path)
    expected = cast_floats(forward_and_backward(layer.double(), x.double(), **options), dtype)
    torch.testing.assert_close(actual, expected, **loose(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell])
def test_cells(cell, dtype, mode):
    for batch, bias in [(1, True), (6, False)]:
        compare(cell(5, 19, bias), sample(5, batch, dtype=dtype).t(), mode)


@pytest.mark.parametrize("used", [slice(0, 1), slice(1, 2)])
def test_an_lstm_cell_with_one_gradient(used, mode):
    compare(nn.LSTMCell(5, 3), sample(4, 5), mode, used=used)


@pytest.mark.parametrize("lengths", [None, [2, 4, 1]])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (nn.LSTM, {"num_layers": 2, "bidirectional": True}),
        (nn.LSTM, {"proj_size": 3}),
        (nn.LSTM, {"bias": False}),
        (nn.GRU, {"num_layers": 2, "bidirectional": True}),
        (nn.GRU, {"bias": False}),
    ],
)
def test_layers(kind, options, lengths, mode):
    compare(kind(5, 7, **options), sample(4, 3, 5), mode, lengths=lengths)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_autocast(kind):
    layer, x = kind(5, 7).npu(), sample(4, 3, 5).npu()
    expected = forward_and_backward(layer, x)
    with torch.autocast("npu", torch.bfloat16):
        actual = forward_and_backward(layer, x)
    torch.testing.assert_close(actual, expected, check_dtype=False, **loose(torch.bfloat16))


def test_shapes_are_checked():
    gates, state = torch.zeros(2, 12, device="npu"), torch.zeros(2, 3, device="npu")
    with pytest.raises(RuntimeError, match=r"gates of shape \[2, 9\]"):
        torch.ops.aten._thnn_fused_gru_cell(gates, gates, state)
    with pytest.raises(RuntimeError, match=r"bias of shape \[12\]"):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates, state, state[0], state[0])
    assert torch.ops.aten._thnn_fused_lstm_cell(gates[:0], gates[:0], state[:0])[0].shape == (0, 3)
