"""torch_musa.testing accepts what is right, and refuses what is wrong."""

import os

import numpy as np
import pytest
import torch
from torch import nn

import torch_musa
from torch_musa import testing
from torch_musa.testing.common_utils import spawn_isolated_test

ONES = torch.ones(3)
NAN = torch.tensor([torch.nan])


def wrong_on_device(spoil):
    return lambda input: spoil(input * 2) if input.is_musa else input * 2


@pytest.mark.parametrize(
    ("comparator", "good", "bad"),
    [
        (testing.DefaultComparator(), ONES + 5e-6, ONES + 2e-5),
        (testing.DefaultComparator(abs_diff=0.1), ONES + 0.09, ONES + 0.11),
        (testing.DefaultComparator(), ONES, torch.ones(1, 3)),
        (testing.BooleanComparator(), ONES, ONES + 2e-7),
        (testing.AbsDiffComparator(0.5), ONES + 0.25, ONES + 0.5),
        (testing.RelDiffComparator(0.5), ONES * 1.25, ONES * 1.5),
    ],
)
def test_comparators(comparator, good, bad):
    assert comparator(good.musa(), ONES)
    assert not comparator(bad.musa(), ONES)


def test_nans_are_equal_only_on_request():
    assert not testing.DefaultComparator()(NAN, NAN)
    assert testing.DefaultComparator(equal_nan=True)(NAN, NAN)


@pytest.mark.filterwarnings("ignore:.*quantize")
def test_quantized_comparator():
    def per_tensor(scale):
        return torch.quantize_per_tensor(ONES, scale, 0, torch.qint8)

    def per_channel(scale):
        return torch.quantize_per_channel(ONES, ONES * scale, ONES.long(), 0, torch.qint8)

    for quantize in per_tensor, per_channel:
        comparator = testing.QuantizedComparator(is_per_tensor=quantize is per_tensor)
        assert comparator(quantize(0.5), quantize(0.5))
        assert not comparator(quantize(0.25), quantize(0.5))


@pytest.mark.parametrize("inputs", [None, ONES, [ONES], {"input": ONES}, [np.ones(3)]])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t + 0.5, "Max abs error: 0.5"),
        (lambda t: t[None], "shapes"),
        (lambda t: t.long(), "dtypes"),
    ],
)
def test_check_result(inputs, spoil, message):
    testing.OpTest(torch.neg, input_args={"input": ONES}).check_result(inputs)
    with pytest.raises(AssertionError, match=message):
        testing.OpTest(wrong_on_device(spoil), input_args={"input": ONES}).check_result(inputs)


def test_a_wrong_gradient_shows_in_training():
    function = wrong_on_device(lambda t: 2 * t - t.detach())
    arguments = {"input": torch.ones(3, requires_grad=True)}
    testing.OpTest(function, input_args=arguments).check_result()
    testing.OpTest(function, None, arguments, ignored_result_indices=[1]).check_result(train=True)
    with pytest.raises(AssertionError, match="result 1"):
        testing.OpTest(function, input_args=arguments).check_result(train=True)


def test_a_class_gets_the_same_weights_on_both_devices():
    sizes = {"in_features": 3, "out_features": 2}
    test = testing.OpTest(nn.Linear, input_args=sizes, test_dtype=torch.float64)
    test.check_result({"input": torch.randn(4, 3)}, train=True)
    with pytest.raises(AssertionError, match="test_dtype"):
        testing.OpTest(nn.Linear, input_args=sizes).check_result({"input": ONES})


def test_a_modules_gradients_are_compared():
    module = nn.Linear(3, 2)
    testing.OpTest(module).check_result(ONES, train=True)
    module.bias.register_hook(lambda gradient: gradient * (1 + gradient.is_musa))
    with pytest.raises(AssertionError, match="result 2"):
        testing.OpTest(module).check_result(ONES, train=True)


def test_nocast_map_spares_an_input():
    seen = []

    def function(a, b):
        seen.append((a.dtype, b.dtype))
        return a

    test = testing.OpTest(function, test_dtype=torch.float16)
    test.check_result([ONES, ONES.long()], dtype_nocast_map={1: True})
    assert seen == [(torch.float16, torch.int64)] * 2


@pytest.mark.parametrize(
    ("check", "reference", "dtype", "rounding"),
    [
        ("musafp16_vs_musafp16", ("musa", torch.float16), torch.float16, torch.float16),
        ("musafp16_vs_musafp32", ("musa", torch.float32), torch.float16, torch.float16),
        ("musabf16_vs_musafp16", ("musa", torch.float16), torch.bfloat16, torch.bfloat16),
        ("musafp16_vs_cpufp32", ("cpu", torch.float32), torch.float16, torch.float16),
    ],
)
def test_precision_checks(check, reference, dtype, rounding):
    seen = []

    def record(input):
        seen.append((input.device.type, input.dtype, input[0].item()))
        return input

    arguments = {"input": ONES / 3}
    getattr(testing.OpTest(record, input_args=arguments), f"check_{check}")()
    third = (ONES / 3).to(rounding)[0].item()
    assert seen == [(*reference, third), ("musa", dtype, third)]
    with pytest.raises(AssertionError, match="Max abs error"):
        getattr(testing.OpTest(torch.neg, record, arguments), f"check_{check}")()


def test_an_input_may_not_move():
    with pytest.raises(AssertionError, match="position"):
        testing.OpTest(lambda input: input.set_(input + 1)).check_result(ONES)


def test_out_has_to_move_as_on_the_cpu():
    def moves(input, out):
        return out.set_(-input) if input.is_musa else torch.neg(input, out=out)

    arguments = {"input": ONES, "out": torch.empty(3)}
    testing.OpTest(torch.neg, input_args=arguments).check_result(test_out=True)
    with pytest.raises(AssertionError, match="result 1 is False"):
        testing.OpTest(moves, input_args=arguments).check_result(test_out=True)


@pytest.mark.parametrize("input", [ONES, ONES[0]])
@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda input, out: out.copy_(input), "Max abs error: 2"),
        (lambda input, out: out.set_(-input), "position"),
        (lambda input, out: -input, "not `out`"),
    ],
)
def test_check_out_ops(input, write, message):
    testing.OpTest(torch.neg, input_args={"input": input}).check_out_ops(fp16=True)
    test = testing.OpTest(
        lambda input, out=None: -input if out is None else write(input, out),
        input_args={"input": input},
    )
    with pytest.raises(AssertionError, match=message):
        test.check_out_ops()


def test_check_grad_fn():
    testing.OpTest(torch.exp, input_args={"input": ONES}).check_grad_fn(bf16=True)
    with pytest.raises(AssertionError, match="CloneBackward"):
        testing.OpTest(wrong_on_device(torch.clone), input_args={"input": ONES}).check_grad_fn()


def test_inplace_check_accepts_a_sound_method():
    check = testing.InplaceOpChek("add_", ONES.half(), {"other": ONES.half(), "alpha": 2})
    check.check_address()
    check.check_res(cpu_to_fp32=True)


@pytest.mark.parametrize(
    ("method", "check", "message"),
    [
        (lambda self, other: self.add_(self.is_musa), "check_res", "in the result"),
        (lambda self, other: other.add_(self.is_musa), "check_res", "'other'"),
        (lambda self, other: self.set_(self + 1), "check_address", "position"),
        (lambda self, other: other.set_(self + 1), "check_address", "position"),
    ],
)
def test_inplace_check_refuses(monkeypatch, method, check, message):
    monkeypatch.setattr(torch.Tensor, "wrong_", method, raising=False)
    with pytest.raises(AssertionError, match=message):
        getattr(testing.InplaceOpChek("wrong_", ONES, {"other": ONES}), check)()


def test_a_test_runs_on_another_card_first():
    devices = []
    decorate = testing.test_on_nonzero_card_if_multiple_musa_device(1)
    decorate(lambda: devices.append(torch_musa.current_device()))()
    assert devices == [1, 0]


def test_raw_data():
    data = testing.get_raw_data()
    assert [t.dim() for t in data] == [1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 7, 8, 4, 4, 4, 4]
    assert [i for i, t in enumerate(data) if not t.is_contiguous()] == [2, 5, 7, 13, 15]


def test_arch(monkeypatch):
    assert (testing.get_musa_arch(), testing.get_float_types()[-1]) == (22, torch.bfloat16)
    monkeypatch.setenv("TORCH_MUSA_ARCH", "21")
    assert (testing.get_musa_arch(), testing.get_float_types()[-1]) == (21, torch.float16)
    monkeypatch.setenv("TORCH_MUSA_ARCH", "qy2")
    with pytest.raises(ValueError, match="TORCH_MUSA_ARCH"):
        testing.get_musa_arch()


def test_frozen_generators_repeat():
    def draw():
        return torch.rand(2).tolist(), torch.rand(2, device="musa").tolist()

    with testing.freeze_rng_state():
        first = draw()
    assert draw() == first != draw()


def test_sleep_has_a_rate():
    assert 0 < testing.get_cycles_per_ms() < float("inf")


def test_an_isolated_test_fails_from_its_own_process():
    @spawn_isolated_test
    def isolated(parent):
        raise ValueError(f"another process: {os.getpid() != parent}")

    with pytest.raises(RuntimeError, match="another process: True"):
        isolated(os.getpid())
