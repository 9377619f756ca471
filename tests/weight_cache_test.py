"""Packed weights are kept between calls, within a bound, and are never stale."""

import pytest
import torch
from support import held_stream, run_script, sample
from torch.nn import functional

import cardless


def cached_bytes():
    torch.npu.synchronize()
    return cardless._C.weight_cache_bytes()


def linear(x, weight):
    return functional.linear(x.flatten(1, 3).view(-1, 64), weight.view(-1, 64))


WRITES = {
    "in place": lambda weight: weight.mul_(2),
    "through data": lambda weight: weight.data.mul_(2),
    "one element": lambda weight: weight[-1, -1, -1, -1].fill_(5),
    "an upload": lambda weight: weight.copy_(sample(*weight.shape)),
    "its storage": lambda weight: weight.untyped_storage().fill_(60),
    "fused": lambda weight: weight.add_((weight * 2).sin()),
    "passes over rows": lambda weight: weight.sub_(weight.mean((1, 2, 3), keepdim=True)),
    "a fallback": lambda weight: torch.special.bessel_j0(weight.clone(), out=weight),
}


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("layer", [linear, functional.conv2d])
def test_a_write_voids_the_packed_copy(layer, write, mode):
    before = cached_bytes()
    weight, x = sample(48, 64, 3, 3).npu(), sample(1, 64, 18, 18).npu()
    first, _, third = (layer(x, weight) for _ in range(3))
    assert cached_bytes() > before
    assert torch.equal(first, third)
    assert cardless.stats()[mode].keys() & {"aten::mm", "aten::convolution"}

    WRITES[write](weight)
    assert cached_bytes() == before
    expected = layer(x.cpu().double(), weight.cpu().double()).float()
    for _ in range(3):
        torch.testing.assert_close(layer(x, weight).cpu(), expected, rtol=1e-4, atol=1e-3)

    with held_stream():
        layer(x, weight)
        del weight
    assert cached_bytes() == before


def test_weights_in_training_are_not_kept():
    before = cached_bytes()
    layer = torch.nn.Linear(128, 128).npu()
    optimizer = torch.optim.SGD(layer.parameters())
    for _ in range(3):
        layer(sample(64, 128).npu().requires_grad_()).sum().backward()
        assert cached_bytes() == before
        optimizer.step()


@pytest.mark.parametrize(("setting", "layers_kept"), [("0", 0), (" 3.5 MiB", 3), ("", 5)])
def test_the_bound(setting, layers_kept):
    output = run_script(
        """
        import torch, cardless
        def run():
            for _ in range(3):
                with torch.no_grad():
                    model(torch.ones(32, 512, device="npu")).cpu()
            print(cardless._C.weight_cache_bytes() / 2**20)

        model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(5))).npu()
        run()
        # An idle model gives way.
        idle, model = model, torch.nn.Sequential(torch.nn.Linear(512, 1024)).npu()
        run()
        del idle
        run()
        """,
        CARDLESS_WEIGHT_CACHE=setting,
    )
    first, _, last = map(float, output.split())
    assert (first, last) == (layers_kept, min(layers_kept, 2))
