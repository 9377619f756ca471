"""The vendor's dropout operators, which return their masks or take them as arguments."""

import pytest
import torch
from support import with_gradients
from vendor_support import CARD_FLOATS, assert_refused, check_formula

import torch_npu


def bits_of(mask):
    return (mask.cpu()[:, None] >> torch.arange(8) & 1).flatten()


def test_a_seeded_mask_depends_only_on_its_state():
    def draw(seed, offset):
        like = torch.empty(0, device="npu")
        return bits_of(torch_npu._npu_dropout_gen_mask(like, [99, 101], 0.25, seed, offset))

    bits = draw(1, 0)
    assert len(bits) == 10112
    assert not bits[9999:].any()
    assert bits[:9999].double().mean() == pytest.approx(0.75, abs=0.02)
    assert bits.equal(draw(1, 0))
    assert not bits.equal(draw(2, 0))
    assert not bits.equal(draw(1, 4))


def test_other_masks_follow_the_generator():
    def draw():
        return torch_npu.npu_dropout_gen_mask([256], 0.5, device="npu").tolist()

    torch.manual_seed(3)
    first, second = draw(), draw()
    torch.manual_seed(3)
    assert draw() == first != second


@pytest.mark.parametrize("dtype", CARD_FLOATS)
def test_do_mask(mode, dtype):
    check_formula(
        with_gradients(lambda x, mask: torch_npu.npu_dropout_do_mask(x, mask, 0.2)[0]),
        with_gradients(lambda x, mask: x * bits_of(mask)[:35].view(7, 5) / 0.8),
        torch.randn(5, 7).to(dtype).t(),
        torch.randint(256, [16], dtype=torch.uint8),
        op="npu::npu_dropout_do_mask",
        path=mode,
    )


@pytest.mark.parametrize("p", [0, 0.5, 1])
@pytest.mark.parametrize("name", ["_npu_dropout", "_dropout_with_byte_mask"])
def test_the_result_and_the_gradient_follow_the_mask(name, p):
    x = torch.ones(9, 11, device="npu", requires_grad=True)
    y, mask = getattr(torch_npu, name)(x, p)
    y.sum().backward()
    kept = bits_of(mask)[:99].view(9, 11) if name == "_npu_dropout" else mask.cpu()
    assert kept.double().mean() == pytest.approx(1 - p, abs=0.25 * (p == 0.5))
    assert y.tolist() == x.grad.tolist() == (kept * (2 if p else 1)).tolist()


def test_dropout_with_byte_mask():
    x = torch.ones(200, device="npu", requires_grad=True)
    assert torch_npu.dropout_with_byte_mask(x, 0.5, False) is x
    y = torch_npu.dropout_with_byte_mask(x, 0.5, True)
    y.sum().backward()
    assert set(y.tolist()) == {0, 2}
    assert x.grad.equal(y)


def test_add_softmax(mode):
    scores, bias = torch.randn(2, 3, 5, 7)
    masks = [
        torch_npu.npu_dropout_with_add_softmax(scores.npu(), bias.npu(), 1, 0.5, 1)[0] for _ in "ab"
    ]
    assert masks[0].shape == (128,)
    assert masks[0].equal(masks[1])
    kept = masks[0][:105].view(3, 5, 7).cpu()
    check_formula(
        with_gradients(
            lambda x: torch_npu.npu_dropout_with_add_softmax(x, bias.to(x), 0.3, 0.5, 1)[2]
        ),
        with_gradients(lambda x: (0.3 * x + bias).softmax(1) * kept * 2),
        scores,
        op="npu::npu_dropout_with_add_softmax",
        path=mode,
    )


def test_refusals():
    x, mask = torch.ones(17), torch.ones(2, dtype=torch.uint8)
    assert_refused("`mask` has 2 bytes", torch_npu.npu_dropout_do_mask, x, mask, 0.5)
    assert_refused("`mask` has the dtype", torch_npu.npu_dropout_backward, x, x, 0.5)
    assert_refused("between 0 and 1", torch_npu._npu_dropout, x, 1.5)
    assert_refused("floating-point", torch_npu._npu_dropout, mask, 0.5)
    for size in ([-1], [2**40, 2**40]):
        assert_refused("`size`", torch_npu.npu_dropout_gen_mask, size, 0.5, device="npu")
