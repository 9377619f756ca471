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
OLDEST_TORCH = (2, 13)

Settings = dict[str, object] | None


def package_version() -> str:
    """Read as text: the package cannot be imported before it is installed."""
    package = (ROOT / "python/cardless/__init__.py").read_text()
    (version,) = re.findall(r'^__version__ = "(.+)"', package, re.MULTILINE)
    return str(version)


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
        release = re.search(r"(\d+)\.(\d+)", Path(folder, "version.py").read_text())
        if release and tuple(map(int, release.groups())) < OLDEST_TORCH:
            oldest = ".".join(map(str, OLDEST_TORCH))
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


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    _check(config_settings)
    torch = _users_torch()
    with tempfile.TemporaryDirectory(prefix="cardless-") as scratch:
        # A copy, so that a checkout's own build stays as it is. The disk cache is shared.
        source, made = Path(scratch, "source"), Path(scratch, "wheel")
        _copy_sources(source)
        command = [f"{source}/tools/wheel/build", sysconfig.get_python_version(), torch, str(made)]
        if subprocess.run(command, env=_outside_isolation(), check=False).returncode != 0:
            sys.exit("The build of cardless failed; the cause is above.")
        (wheel,) = made.iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name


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
