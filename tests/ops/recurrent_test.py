import copy

import pytest
import torch
from support import FLOATS, assert_ran, cast_floats, loose, sample, to_cpu, to_npu
from torch import nn
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

import cardless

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
    is_layer = isinstance(layer, nn.RNNBase) and not layer.proj_size
    if is_layer and dtype != torch.float64 and options.get("lengths") is None:
        assert_ran("cardless::rnn_layer", path)
        assert_ran("cardless::rnn_layer_backward", path)
    else:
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


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@pytest.mark.parametrize(
    ("steps", "batch", "width"), [(1, 1, 1), (9, 3, 37), (13, 17, 70), (8, 50, 101)]
)
def test_a_layer_of_odd_sizes(kind, steps, batch, width, dtype, mode):
    layer = kind(21, width, bidirectional=True, batch_first=True)
    compare(layer, sample(batch, steps, 21, dtype=dtype) / 4, mode)


@pytest.mark.parametrize(
    ("kind", "used"), [(nn.LSTM, 0), (nn.LSTM, 1), (nn.LSTM, 2), (nn.GRU, 0), (nn.GRU, 1)]
)
def test_a_layer_with_one_gradient(kind, used, mode):
    compare(kind(5, 19), sample(4, 3, 5), mode, used=slice(used, used + 1))


def in_two_parts(layer, x, *states):
    """The second call's states depend on the weights, which it uses again."""
    first, state = layer(x[:2], states if isinstance(layer, nn.LSTM) else states[0])
    second, state = layer(x[2:], state)
    return sum((t * t).sum() for t in tree_leaves([first, second, state]))


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize("is_frozen", [False, True])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_gradients_of_the_states_and_of_gradients(kind, is_frozen, order):
    def gradients(layer, *arguments):
        arguments = [tensor.requires_grad_() for tensor in arguments]
        leaves = arguments + ([] if is_frozen else list(layer.parameters()))
        loss = in_two_parts(layer, *arguments)
        if order == 2:
            loss = sum((g * g).sum() for g in torch.autograd.grad(loss, leaves, create_graph=True))
        return torch.autograd.grad(loss, leaves)

    layer = kind(5, 7, num_layers=2, bidirectional=True).requires_grad_(not is_frozen)
    arguments = [sample(5, 3, 5), *(sample(4, 3, 7) for _ in range(2 if kind is nn.LSTM else 1))]
    actual = to_cpu(gradients(copy.deepcopy(layer).npu(), *to_npu(arguments)))
    assert_ran("cardless::rnn_layer", "precompiled")
    expected = gradients(layer.double(), *cast_floats(arguments, torch.float64))
    torch.testing.assert_close(actual, cast_floats(expected, torch.float32), **loose(torch.float32))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_dropout_between_layers_draws_as_the_composite_does(kind):
    layer, x = kind(5, 7, num_layers=3, dropout=0.5).npu(), sample(4, 3, 5).npu()
    torch.manual_seed(1)
    actual = layer(x)
    assert_ran("cardless::rnn_layer", "precompiled")
    torch.manual_seed(1)
    with FlopCounterMode(display=False) as counter:
        expected = layer(x)
    assert counter.get_total_flops() > 0
    torch.testing.assert_close(actual, expected)
    assert not torch.allclose(actual[0], layer.eval()(x)[0])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_neither_threads_nor_inference_mode_change_a_bit(kind):
    layer, x = kind(33, 150).npu(), sample(9, 40, 33).npu()
    threads = torch.get_num_threads()
    expected = layer(x)
    torch.set_num_threads(1 if threads > 1 else 3)
    try:
        cardless.reset_stats()
        with torch.inference_mode():
            actual = layer(x)
    finally:
        torch.set_num_threads(threads)
    assert_ran("cardless::rnn_layer", "precompiled")
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_the_operators_of_a_layer(kind, mode):
    """Calls them directly, since under a tracer a layer would use PyTorch's composite."""
    layer, x, grad = kind(5, 19), sample(4, 3, 5).requires_grad_(), sample(4, 3, 19)
    output = layer(x)[0]
    expected = torch.autograd.grad(output, [x, layer.weight_ih_l0, layer.weight_hh_l0], grad)

    x, grad, *weights = to_npu([tensor.detach() for tensor in (x, grad, *layer.parameters())])
    hx = torch.zeros(3, 19, device="npu")
    cx = hx.clone() if kind is nn.LSTM else None
    actual, *_, workspace = torch.ops.cardless.rnn_layer(x, hx, cx, *weights, False, True)
    grads = torch.ops.cardless.rnn_layer_backward(
        grad, None, None, x, *weights[:2], workspace, False, [True, True]
    )
    assert_ran("cardless::rnn_layer", mode)
    assert_ran("cardless::rnn_layer_backward", mode)
    torch.testing.assert_close(actual.cpu(), output)
    torch.testing.assert_close(to_cpu((grads[0], *grads[3:5])), expected)


def test_the_shapes_of_a_layer_are_checked():
    x, state = torch.zeros(4, 2, 5, device="npu"), torch.zeros(1, 2, 3, device="npu")
    weights = [torch.zeros(12, size, device="npu") for size in (5, 3)]
    options = False, 1, 0.0, False, False, False
    with pytest.raises(RuntimeError, match="does not fit a GRU"):
        torch.gru(x, state, weights, *options)
    with pytest.raises(RuntimeError, match=r"input weight of shape \[12, 4\]"):
        torch.lstm(x[..., :4], [state, state], weights, *options)
    with pytest.raises(RuntimeError, match=r"state of shape \[2, 3\]"):
        torch.lstm(x, [state, state[..., :2]], weights, *options)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_autocast(kind):
    layer, x = kind(5, 7).npu(), sample(4, 3, 5).npu()
    expected = forward_and_backward(layer, x)
    with torch.autocast("npu", torch.bfloat16):
        actual = forward_and_backward(layer, x)
    assert {output.dtype for output in actual[0]} == {torch.bfloat16}
    torch.testing.assert_close(actual, expected, check_dtype=False, **loose(torch.bfloat16))


def test_shapes_are_checked():
    gates, state = torch.zeros(2, 12, device="npu"), torch.zeros(2, 3, device="npu")
    with pytest.raises(RuntimeError, match=r"gates of shape \[2, 9\]"):
        torch.ops.aten._thnn_fused_gru_cell(gates, gates, state)
    with pytest.raises(RuntimeError, match=r"bias of shape \[12\]"):
        torch.ops.aten._thnn_fused_lstm_cell(gates, gates, state, state[0], state[0])
    assert torch.ops.aten._thnn_fused_lstm_cell(gates[:0], gates[:0], state[:0])[0].shape == (0, 3)
