import copy

import pytest
import torch
import torchvision
from torch import nn

import cardless


def assert_paths(mode):
    stats = cardless.stats()
    assert stats["fallback"] == {}
    if mode == "jit":
        assert sum(stats["jit"].values()) > 3 * sum(stats["precompiled"].values())
    else:
        assert stats["jit"] == {}


@pytest.fixture(scope="module")
def resnet50():
    torch.manual_seed(0)
    model = torchvision.models.resnet50().eval()
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):  # A fresh one is an identity.
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.2)
            layer.running_mean.normal_(std=0.2)
            layer.running_var.uniform_(0.5, 1.5)
    return model


@pytest.mark.parametrize("shape", [(1, 3, 224, 224), (2, 3, 97, 131), (3, 3, 33, 31)])
@torch.no_grad()
def test_resnet50_matches_the_cpu(resnet50, shape, mode):
    images = torch.randn(shape)
    expected = resnet50(images)
    actual = copy.deepcopy(resnet50).npu()(images.npu()).cpu()
    assert (actual - expected).abs().max() < 1e-4 * expected.abs().max()
    assert_paths(mode)


def losses(model, batches, make_optimizer, device):
    model = copy.deepcopy(model).to(device)
    optimizer = make_optimizer(model.parameters())
    history = []
    for images, labels in batches:
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        history.append(loss.item())
    return history


@pytest.mark.parametrize(
    "make_optimizer",
    [
        lambda parameters: torch.optim.SGD(parameters, 0.02, momentum=0.9, weight_decay=1e-4),
        torch.optim.AdamW,
    ],
    ids=["sgd", "adamw"],
)
def test_twenty_steps_give_the_cpus_losses(make_optimizer, mode):
    model = nn.Sequential(
        *(nn.Conv2d(3, 8, 5, bias=False), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(16 * 4 * 4, 40), nn.Tanh(), nn.Linear(40, 10)),
    )
    batches = [(torch.randn(16, 3, 21, 21), torch.randint(10, (16,))) for _ in range(2)] * 10
    expected = losses(model, batches, make_optimizer, "cpu")
    assert expected[-1] < expected[0] - 0.3  # It does learn.
    assert losses(model, batches, make_optimizer, "npu") == pytest.approx(expected, abs=1e-3)
    assert_paths(mode)
