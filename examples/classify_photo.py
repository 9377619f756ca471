"""Classifies a photo with a pretrained ResNet-50 on the NPU.

The first run downloads the model, about 100 MB, from Hugging Face.
"""

import argparse
import sys
from pathlib import Path

import timm
import timm.data
import torch
from common import add_compile_mode_flag, print_kernels
from PIL import Image, ImageOps

import torch_npu

MODEL = "timm/resnet50.a1_in1k"


def open_photo(path: Path) -> Image.Image:
    """Upright and in RGB, on white where it is transparent."""
    try:
        with Image.open(path.expanduser()) as file:
            photo = ImageOps.exif_transpose(file)
    except (OSError, Image.DecompressionBombError) as error:
        sys.exit(f"error: cannot read {path} as a photo: {error}")
    if photo.mode.startswith("I;16"):  # Converting would clip it to white.
        photo = photo.convert("I").point(lambda value: value / 257)
    white = Image.new("RGBA", photo.size, "white")
    return Image.alpha_composite(white, photo.convert("RGBA")).convert("RGB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path, help="a JPEG, a PNG or another image")
    add_compile_mode_flag(parser)
    options = parser.parse_args()
    torch_npu.npu.set_compile_mode(jit_compile=options.compile_mode == "jit")
    photo = open_photo(options.photo)

    try:
        model = timm.create_model(f"hf-hub:{MODEL}", pretrained=True)
    except OSError as error:
        sys.exit(f"error: cannot download {MODEL}: {error}")
    config = timm.data.resolve_model_data_config(model)
    # Cropped first, since scaling a very thin image up could take all memory.
    square = ImageOps.fit(photo, (min(photo.size),) * 2)
    pixels = timm.data.create_transform(**config)(square).unsqueeze(0)
    with torch.no_grad():
        best = model.eval().to("npu")(pixels.to("npu")).softmax(-1)[0].topk(5)

    classes = timm.data.ImageNetInfo()
    for probability, index in zip(best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{probability:6.1%}  {classes.index_to_description(index)}")
    print_kernels()


if __name__ == "__main__":
    main()
