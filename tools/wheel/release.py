"""Builds one wheel for each Python, with a core for each release of PyTorch."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from backend import PYTHONS, TORCH_RELEASES, build

# What the compiler and the linker read. These files serve every version of Python.
_NEEDED = (
    "torch/include/",
    "torch/version.py",
    "torch/lib/libc10.so",
    "torch/lib/libtorch_cpu.so",
    "torch/lib/libtorch_python.so",
)


def unpacked_torch(release: str, cache: Path) -> Path:
    """Returns a folder with the headers and libraries of PyPI's wheel, fetched on first use."""
    folder = cache / f"torch-{release}"
    if folder.exists():
        return folder
    print(f"cardless: fetching PyTorch {release} into {folder}", flush=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
        download += ["--no-cache-dir", "--only-binary=:all:", "--dest", scratch]
        if subprocess.run([*download, f"torch=={release}"], check=False).returncode != 0:
            sys.exit(f"pip could not fetch PyTorch {release}; the cause is above.")
        (wheel,) = Path(scratch).iterdir()
        with zipfile.ZipFile(wheel) as archive:
            needed = [name for name in archive.namelist() if name.startswith(_NEEDED)]
            archive.extractall(scratch, needed)
        Path(scratch, "torch").rename(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/release-wheels", description=__doc__)
    parser.add_argument("output", type=Path, help="the folder that gets the wheels")
    parser.add_argument("--python", action="append", choices=PYTHONS, help="by default, each")
    parser.add_argument("--torch", action="append", choices=TORCH_RELEASES, help="by default, all")
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot make the folder {options.output}: {error.strerror}")
    releases = dict.fromkeys(options.torch or TORCH_RELEASES)
    folders = [str(unpacked_torch(release, options.cache)) for release in releases]
    for python in dict.fromkeys(options.python or PYTHONS):
        print(options.output / build(python, folders, options.output))


if __name__ == "__main__":
    main()
