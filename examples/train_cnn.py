"""Trains a LeNet on the simulated card, then saves it, reloads it and tests it again."""

import argparse
import sys
from pathlib import Path

import torch
from common import add_compile_mode_flag, print_kernels
from image_data import DataError, Images, load_cifar10, load_digits
from torch import nn

import cardless

DEVICE = torch.device(0)  # "npu" or "musa", as CARDLESS_VENDOR chooses.
BATCH_SIZE = 64


def lenet(channels: int, side: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(channels, 16, kernel_size=5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 32, kernel_size=5, padding=2),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * (side // 4) ** 2, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, 10),
    )


def train_epoch(model: nn.Module, optimizer: torch.optim.Optimizer, data: Images) -> float:
    """Returns the mean loss."""
    model.train()
    total = torch.zeros((), device=DEVICE)
    for batch in torch.randperm(len(data.labels)).split(BATCH_SIZE):
        pixels, labels = data.pixels[batch].to(DEVICE), data.labels[batch].to(DEVICE)
        loss = nn.functional.cross_entropy(model(pixels), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.detach() * len(batch)
    return total.item() / len(data.labels)


@torch.no_grad()
def accuracy(model: nn.Module, data: Images) -> float:
    model.eval()
    correct = 0.0
    for pixels, labels in zip(data.pixels.split(512), data.labels.split(512), strict=True):
        correct += (model(pixels.to(DEVICE)).argmax(1) == labels.to(DEVICE)).sum().item()
    return correct / len(data.labels)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_compile_mode_flag(parser)
    parser.add_argument(
        "--cifar10",
        type=Path,
        metavar="FOLDER",
        help="train on CIFAR-10, in its Python or binary version, in place of the digits",
    )
    parser.add_argument("--epochs", type=int, default=15, help="default: %(default)s")
    parser.add_argument(
        "--checkpoint", type=Path, default="lenet.pt", metavar="FILE", help="default: %(default)s"
    )
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs has to be at least 1")
    options.checkpoint = options.checkpoint.expanduser()
    if options.checkpoint.is_dir() or not options.checkpoint.parent.is_dir():
        parser.error(f"--checkpoint has to be a file in an existing folder: {options.checkpoint}")
    return options


def main() -> None:
    options = parse_arguments()
    cardless.set_compile_mode(jit_compile=options.compile_mode == "jit")
    torch.manual_seed(0)
    try:
        train, test = load_cifar10(options.cifar10) if options.cifar10 else load_digits()
    except DataError as error:
        sys.exit(f"error: {error}")
    _, channels, side, _ = train.pixels.shape
    chip = torch.get_device_module().get_device_name()
    print(f"Training on {len(train.labels)} images, on {chip}, with {options.compile_mode} kernels")

    model = lenet(channels, side).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.05, options.epochs + 1)
    for epoch in range(1, options.epochs + 1):
        loss = train_epoch(model, optimizer, train)
        schedule.step()
        print(
            f"epoch {epoch:2}/{options.epochs}  loss {loss:.4f}  "
            f"test accuracy {accuracy(model, test):.1%}",
            flush=True,
        )

    try:
        torch.save(model.state_dict(), options.checkpoint)
    except (OSError, RuntimeError) as error:
        sys.exit(f"error: cannot write {options.checkpoint}: {error}")
    reloaded = lenet(channels, side).to(DEVICE)
    reloaded.load_state_dict(torch.load(options.checkpoint))
    print(f"Saved and reloaded {options.checkpoint}: test accuracy {accuracy(reloaded, test):.1%}")
    print_kernels()


if __name__ == "__main__":
    main()
