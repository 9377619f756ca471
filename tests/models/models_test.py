import copy

import pytest
import torch
import torchvision
from support import assert_ran, to_cpu, to_npu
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


@pytest.fixture(scope="module")
def faster_rcnn():
    torch.manual_seed(0)
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    return detection.FasterRCNN(
        backbone,
        num_classes=4,
        min_size=64,
        max_size=96,
        rpn_post_nms_top_n_test=30,
        rpn_post_nms_top_n_train=30,
        # With room for all, the samplers leave nothing to a device's random numbers.
        rpn_batch_size_per_image=10_000,
    )


@torch.no_grad()
def test_faster_rcnn_detects_what_the_cpu_does(faster_rcnn, mode):
    images = [torch.rand(3, 64, 80), torch.rand(3, 70, 50)]
    expected = faster_rcnn.eval()(images)
    assert all(len(found["boxes"]) > 10 for found in expected)
    actual = to_cpu(copy.deepcopy(faster_rcnn).npu()(to_npu(images)))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-3)
    assert_ran("torchvision::nms", "precompiled")
    assert_ran("torchvision::roi_align", "precompiled")
    assert_ran("aten::convolution", mode)


def test_faster_rcnn_has_the_cpus_losses_and_gradients(faster_rcnn, mode):
    images = [torch.rand(3, 64, 80)]
    boxes = torch.tensor([[5.0, 8, 40, 50], [30, 20, 75, 60]])
    targets = [{"boxes": boxes, "labels": torch.tensor([1, 3])}]

    def step(model, *batch):
        parts = model.train()(*batch)
        return parts, torch.autograd.grad(sum(parts.values()), [*model.backbone.fpn.parameters()])

    expected = step(copy.deepcopy(faster_rcnn), images, targets)
    actual = step(copy.deepcopy(faster_rcnn).npu(), *to_npu((images, targets)))
    torch.testing.assert_close(to_cpu(actual), expected, rtol=1e-3, atol=1e-3)
    assert_ran("torchvision::_roi_align_backward", "precompiled")
    assert_ran("aten::convolution_backward", mode)
