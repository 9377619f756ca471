"""A program for CUDA, with autocast and a GradScaler. One import sends it to the NPU."""

import torch
from image_data import load_digits
from torch import nn

from torch_npu.contrib import transfer_to_npu  # noqa: F401  The one added line.


def main() -> None:
    torch.manual_seed(0)
    device = torch.device("cuda:0")
    train, test = load_digits()
    loader = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(*train), batch_size=64, shuffle=True, pin_memory=True
    )
    model = nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    ).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
    scaler = torch.cuda.amp.GradScaler()

    for epoch in range(1, 11):
        for pixels, labels in loader:
            optimizer.zero_grad()
            with torch.autocast("cuda"):
                logits = model(pixels.cuda(non_blocking=True))
                loss = nn.functional.cross_entropy(logits, labels.cuda(non_blocking=True))
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        print(f"epoch {epoch:2}  loss {loss.item():.4f}  scale {scaler.get_scale():.0f}")

    accuracy = (model(test.pixels.cuda()).argmax(1) == test.labels.cuda()).float().mean().item()
    print(f"{logits.dtype} on {logits.device}: test accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
