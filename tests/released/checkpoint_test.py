"""VENDOR/training.ckpt was saved from the device by `save`, with the first release."""

from pathlib import Path

import _cardless_site
import pytest
import torch

FILE = Path(__file__).parent / _cardless_site.vendor() / "training.ckpt"
DEVICE = torch.device(torch.accelerator.current_accelerator().type, 1)
MODULE = torch.get_device_module()


def training():
    """With the vendor's own optimizer and scaler, since their states are written by cardless."""
    model = torch.nn.Linear(2, 2, device=DEVICE)
    torch.nn.init.ones_(model.weight)
    torch.nn.init.zeros_(model.bias)
    if DEVICE.type == "npu":
        from torch_npu.optim import NpuFusedAdamW as AdamW
    else:
        from torch_musa.optim import FusedAdamW as AdamW
    optimizer = AdamW(model.parameters(), lr=0.25)
    return {"model": model, "optimizer": optimizer, "scaler": MODULE.amp.GradScaler(4.0)}


def step(model, optimizer, scaler):
    optimizer.zero_grad()
    loss = model(torch.tensor([1.0, 2.0], device=DEVICE)).square().sum()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()


def save(file):
    parts = training()
    step(**parts)
    whole = torch.arange(6, device=DEVICE).bfloat16()
    generator = torch.Generator(DEVICE).manual_seed(7)
    torch.rand(5, device=DEVICE, generator=generator)
    saved = {name: part.state_dict() for name, part in parts.items()}
    torch.save(saved | {"views": [whole, whole[2::2]], "random": generator.get_state()}, file)


@pytest.mark.parametrize(("location", "device"), [(None, DEVICE), ("cpu", torch.device("cpu"))])
def test_tensors_keep_their_device_values_and_views(location, device):
    whole, part = torch.load(FILE, location, weights_only=True)["views"]
    assert (whole.device, whole.dtype) == (device, torch.bfloat16)
    part.zero_()
    assert whole.tolist() == [0, 1, 0, 3, 0, 5]


def test_training_goes_on_where_it_stopped():
    saved, resumed, unbroken = torch.load(FILE, weights_only=True), training(), training()
    for name, part in resumed.items():
        part.load_state_dict(saved[name])
    for parts in (resumed, unbroken, unbroken):
        step(**parts)
    for name in ("model", "scaler"):
        torch.testing.assert_close(resumed[name].state_dict(), unbroken[name].state_dict())


def test_random_numbers_go_on_where_they_stopped():
    unbroken = torch.Generator(DEVICE).manual_seed(7)
    _, expected = (torch.rand(5, device=DEVICE, generator=unbroken) for _ in range(2))
    MODULE.set_rng_state(torch.load(FILE, weights_only=True)["random"], DEVICE)
    assert torch.equal(torch.rand(5, device=DEVICE), expected)
