"""Models of many kinds other than decoders, which workloads.py has, each run or trained.

None has dropout, since each device has its own random numbers. Nothing here imports cardless.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from workloads import Work

# A model, and a batch by the names of its arguments.
Built = tuple[nn.Module, dict[str, Tensor]]


class Recurrent(nn.Module):
    """A language model with two recurrent layers."""

    def __init__(self, layer: Callable[..., nn.Module], words: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, width)
        self.layers = layer(width, width, num_layers=2, batch_first=True)
        self.head = nn.Linear(width, words)

    def forward(self, words: Tensor) -> Any:
        return self.head(self.layers(self.embedding(words))[0])


class UNet(nn.Module):
    """One level of a U-Net, which holds the levels below it."""

    def __init__(self, inputs: int, width: int, depth: int) -> None:
        super().__init__()
        self.down = self.block(inputs, width)
        self.below = nn.Sequential(
            nn.MaxPool2d(2),
            UNet(width, 2 * width, depth - 1) if depth > 1 else self.block(width, 2 * width),
            nn.ConvTranspose2d(2 * width, width, 2, stride=2),
        )
        self.up = self.block(2 * width, width)

    @staticmethod
    def block(inputs: int, width: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, width, 3, padding=1)
        return nn.Sequential(convolution, nn.GroupNorm(4, width), nn.SiLU())

    def forward(self, x: Tensor) -> Any:
        skipped = self.down(x)
        return self.up(torch.cat([skipped, self.below(skipped)], 1))


def classifier(name: str, batch: int, side: int, **options: Any) -> Built:
    import torchvision  # It takes a second, which the other cases are spared.

    model = torchvision.models.get_model(name, num_classes=100, **options)
    images = torch.randn(batch, 3, side, side)
    # With BatchNorm's initial statistics, some of these models' activations would vanish.
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model(images)
    return model, {"x": images}


def architecture(head: str, kind: str, **settings: Any) -> nn.Module:
    """A model of the library transformers, with random weights."""
    import transformers  # It takes seconds, which the other cases are spared.

    config = transformers.AutoConfig.for_model(kind, **settings)
    model: nn.Module = getattr(transformers, f"AutoModelFor{head}").from_config(config)
    return model


def encoder(width: int, layers: int) -> dict[str, Any]:
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "num_hidden_layers": layers}
    dropout = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    return {"num_attention_heads": 4, **sizes, **dropout}


def bert(width: int, layers: int, words: int, batch: int, tokens: int) -> Built:
    model = architecture("MaskedLM", "bert", vocab_size=words, **encoder(width, layers))
    return model, {"input_ids": torch.randint(words, (batch, tokens))}


def vit() -> Built:
    model = architecture("ImageClassification", "vit", num_labels=100, **encoder(192, 4))
    return model, {"pixel_values": torch.randn(3, 3, 224, 224)}


def convnext() -> Built:
    sizes = {"hidden_sizes": [48, 96, 192, 384], "depths": [1, 1, 3, 1], "num_labels": 100}
    # The usual scale is so small that it would hide the blocks' results from the check.
    model = architecture("ImageClassification", "convnext", layer_scale_init_value=0.5, **sizes)
    return model, {"pixel_values": torch.randn(4, 3, 128, 128)}


def t5() -> Built:
    sizes = {"d_model": 256, "d_ff": 768, "num_layers": 2, "num_heads": 4, "vocab_size": 3000}
    model = architecture("Seq2SeqLM", "t5", dropout_rate=0.0, use_cache=False, **sizes)
    source, target = torch.randint(3000, (4, 70)), torch.randint(3000, (4, 45))
    return model, {"input_ids": source, "decoder_input_ids": target}


def whisper() -> Built:
    halves = {"layers": 2, "attention_heads": 4, "ffn_dim": 768}
    sizes = {f"{half}_{key}": halves[key] for half in ("encoder", "decoder") for key in halves}
    sizes |= {"d_model": 192, "vocab_size": 3000, "max_source_positions": 250}
    tokens = {f"{kind}_token_id": 0 for kind in ("pad", "bos", "eos", "decoder_start")}
    model = architecture("SpeechSeq2Seq", "whisper", use_cache=False, **sizes, **tokens)
    sound, text = torch.randn(2, 80, 500), torch.randint(3000, (2, 30))
    return model, {"input_features": sound, "decoder_input_ids": text}


def recurrent(layer: Callable[..., nn.Module]) -> Built:
    return Recurrent(layer, 1000, 256), {"words": torch.randint(1000, (16, 50))}


def mlp(batch: int, inputs: int, width: int) -> Built:
    hidden = nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
    return nn.Sequential(*hidden, nn.Linear(width, 10)), {"input": torch.randn(batch, inputs)}


def unet() -> Built:
    model = nn.Sequential(UNet(3, 16, depth=3), nn.Conv2d(16, 3, 1))
    return model, {"input": torch.randn(4, 3, 96, 96)}


def dcgan() -> Built:
    """The generator alone."""
    model = nn.Sequential(nn.ConvTranspose2d(100, 256, 4))
    for inputs, outputs in (256, 128), (128, 64), (64, 32), (32, 3):
        doubling = nn.ConvTranspose2d(inputs, outputs, 4, stride=2, padding=1)
        model.extend([nn.BatchNorm2d(inputs), nn.ReLU(), doubling])
    return model.append(nn.Tanh()), {"input": torch.randn(16, 100, 1, 1)}


def tiny_cnn() -> Built:
    model = nn.Sequential()
    for inputs, outputs in (1, 4), (4, 8):
        model.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs)])
        model.extend([nn.ReLU(), nn.MaxPool2d(2)])
    model.extend([nn.Flatten(), nn.Linear(128, 10)])
    return model, {"input": torch.randn(4, 1, 16, 16)}


BUILDERS: dict[str, Callable[[], Built]] = {
    "ResNet-18": partial(classifier, "resnet18", 8, 64),
    "EfficientNet-B0": partial(
        classifier, "efficientnet_b0", 4, 96, dropout=0.0, stochastic_depth_prob=0.0
    ),
    "MobileNetV3": partial(classifier, "mobilenet_v3_small", 8, 128, dropout=0.0),
    "ConvNeXt": convnext,
    "ViT": vit,
    "BERT": partial(bert, 256, 4, 3000, 4, 100),
    "T5": t5,
    "Whisper": whisper,
    "LSTM": partial(recurrent, nn.LSTM),
    "GRU": partial(recurrent, nn.GRU),
    "MLP": partial(mlp, 128, 784, 1000),
    "U-Net": unet,
    "DCGAN": dcgan,
    "tiny BERT": partial(bert, 32, 2, 99, 2, 7),
    "tiny CNN": tiny_cnn,
    "tiny MLP": partial(mlp, 8, 10, 32),
}


def prepare(name: str, dtype: torch.dtype, device: str) -> tuple[nn.Module, Callable[[], Tensor]]:
    """Gives the model, and its forward pass on the batch."""
    model, batch = BUILDERS[name]()
    model.to(device, dtype)
    batch = {
        key: x.to(device, dtype if x.is_floating_point() else None) for key, x in batch.items()
    }

    def forward() -> Tensor:
        output = model(**batch)
        return output if isinstance(output, Tensor) else output.logits

    return model, forward


def inference(name: str, dtype: torch.dtype, device: str) -> Work:
    model, forward = prepare(name, dtype, device)
    model.eval()
    return torch.no_grad()(lambda: [forward()])


def training(name: str, dtype: torch.dtype, device: str) -> Work:
    model, forward = prepare(name, dtype, device)
    with torch.no_grad():
        shape = forward().shape
    gives_images = len(shape) == 4
    target = torch.randn(shape).to(dtype) if gives_images else torch.randint(shape[-1], shape[:-1])
    target = target.to(device)
    # At higher rates a model would learn the batch by heart, and its gradients turn subnormal.
    optimizer: torch.optim.Optimizer
    if any(isinstance(module, nn.BatchNorm2d) for module in model.modules()):
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-5, momentum=0.9)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def work() -> list[Tensor]:
        output = forward()
        if gives_images:
            loss = functional.mse_loss(output, target)
        else:
            loss = functional.cross_entropy(output.flatten(0, -2), target.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return [loss.detach(), output.detach()]

    return work
