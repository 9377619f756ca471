"""The PEP 517 backend: has Bazel build for the installing interpreter and its PyTorch.

It runs in the user's Python, and so needs only the standard library.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = """.bazelrc .bazelversion .clang-tidy BUILD LICENSE NOTICE README.md WORKSPACE
    pyproject.toml core docs jit ops python sim third_party tools""".split()  # noqa: SIM905
PYTHONS = ("3.10", "3.11", "3.12", "3.13")
# The released wheels have a core for each of these. A source install may also try a later one.
TORCH_RELEASES = """2.7.1 2.8.0 2.9.0 2.9.1 2.10.0 2.11.0 2.12.0 2.12.1 2.13.0 2.14.0 2.14.1 2.15.0
    2.16.0""".split()  # noqa: SIM905

Settings = dict[str, object] | None


def package_version() -> str:
    """Read as text: the package cannot be imported before it is installed."""
    package = (ROOT / "python/cardless/__init__.py").read_text()
    (version,) = re.findall(r'^__version__ = "(.+)"', package, re.MULTILINE)
    return str(version)


def numbers(release: str) -> list[int]:
    """Returns a key by which releases sort."""
    return [int(number) for number in re.findall(r"\d+", release)]


def _outside_isolation() -> dict[str, str]:
    """pip hides the user's packages from a backend by these variables."""
    hiding = ("PYTHONPATH", "PYTHONNOUSERSITE")
    return {name: value for name, value in os.environ.items() if name not in hiding}


def _users_torch() -> str:
    """Its folder, or nothing if it is not installed. Importing it would load any old cardless."""
    probe = "import importlib.util as u; s = u.find_spec('torch'); print(s and s.origin or '')"
    found = subprocess.check_output(
        [sys.executable, "-c", probe], env=_outside_isolation(), cwd="/", text=True
    )
    folder = os.path.dirname(found.strip())
    if folder:
        release = re.search(r"\d+\.\d+\.\d+", Path(folder, "version.py").read_text())
        oldest = TORCH_RELEASES[0]
        if release and numbers(release[0]) < numbers(oldest):
            sys.exit(f"cardless needs PyTorch {oldest} or later, but {folder} is {release[0]}.")
    return folder


def _check(settings: Settings) -> None:
    if settings:
        sys.exit(f"cardless has no config settings, but was given {', '.join(settings)}.")
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        sys.exit("cardless runs only on x86-64 Linux.")
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.exit("cardless runs only on CPython with the GIL.")


def _copy_sources(to: Path) -> None:
    to.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, to / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, to)


def build(python: str, torch_folders: list[str], output: Path) -> str:
    """Makes a wheel in `output` with a core for each PyTorch, and returns the wheel's name."""
    with tempfile.TemporaryDirectory(prefix="cardless-") as scratch:
        # A copy, so that a checkout's own build stays as it is. The disk cache is shared.
        source, made = Path(scratch, "source"), Path(scratch, "wheel")
        _copy_sources(source)
        command = [f"{source}/tools/wheel/build", python, str(made), *torch_folders]
        if subprocess.run(command, env=_outside_isolation(), check=False).returncode != 0:
            sys.exit("The build of cardless failed; the cause is above.")
        (wheel,) = made.iterdir()
        shutil.copy(wheel, output)
        return wheel.name


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    _check(config_settings)
    return build(sysconfig.get_python_version(), [_users_torch()], Path(wheel_directory))


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    _check(config_settings)
    version = package_version()
    name = f"cardless-{version}"
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, name)
        _copy_sources(source)
        facts = f"Metadata-Version: 2.2\nName: cardless\nVersion: {version}\n"
        (source / "PKG-INFO").write_text(facts + "Dynamic: Requires-Dist\n")
        with tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz") as archive:
            archive.add(source, name)
    return f"{name}.tar.gz"
