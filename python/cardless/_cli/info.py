"""Show the versions, chip, ISA, settings and patches of PyTorch, for a bug report.

It works with bad settings and with the wrong PyTorch too, and says what is wrong.
"""

import argparse
import importlib.util
import os
import platform
import sys
import textwrap
import warnings
from collections.abc import Iterator
from pathlib import Path

import _cardless_site

import cardless
from cardless._torch import patches, version

Rows = Iterator[tuple[str, object]]

_WIDTH = 86  # With the column of labels, a line has 100 characters.


def variable_prefixes() -> tuple[str, ...]:
    """Returns the prefixes of the environment variables that can change how a program runs."""
    of_vendors = " ".join(facts["variable_prefixes"] for facts in _cardless_site.facts().values())
    return "CARDLESS_", "LOCAL_WORLD_", "OMP_", "PYTORCH_", "TORCH_", *of_vendors.split()


def configure(parser: argparse.ArgumentParser) -> None:
    """This command has no options."""


def _host() -> Rows:
    yield "cardless", f"{cardless.__version__}, built for PyTorch {', '.join(version.cores())}"
    yield "Installed in", Path(cardless.__file__).parent
    yield "Python", f"{platform.python_version()} ({sys.executable})"
    yield "System", platform.platform()
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    yield "CPU", f"{next(models, 'unknown')}, {len(os.sched_getaffinity(0))} cores"


def _backend() -> Rows:
    import torch

    yield "PyTorch", f"{torch.__version__}, {torch.get_num_threads()} threads"
    from cardless import _C

    yield "Host ISA", _C.host_isa()
    plugins = {plugin.file: plugin for plugin in _C.served_forms().values()}
    if not plugins:
        yield "Backend", f"off: {_why_off()}"
        return
    package = _cardless_site.PACKAGES[vendor := _cardless_site.vendor()]
    yield "Vendor", f"{vendor}, as {package} {sys.modules[package].__version__}"
    added = sorted(os.fsdecode(file) for file, plugin in plugins.items() if not plugin.built_in)
    yield "Plugins", f"{len(plugins) - len(added)} built in, of ABI version {_C.PLUGIN_ABI}"
    for file in added:
        yield "Added plugin", file

    settings = _C.settings()
    yield "ISA", settings.isa
    yield "Chip", settings.chip.name
    yield "Devices", f"{_C.device_count()}, of {settings.memory_bytes >> 20} MiB each"
    yield "Compile mode", "jit" if _C.is_jit() else "precompiled"
    yield "Rules", settings.rules
    yield "Sanitizer", "on" if settings.sanitizes else "off"


def _patches() -> Rows:
    """Yields one row for each reason, with the names of PyTorch that are changed for it."""
    targets: dict[tuple[str, str], list[str]] = {}
    for patch in patches.recorded():
        targets.setdefault((patch.why, patch.when), []).append(patch.target)
    for (why, when), names in targets.items():
        heading = ", ".join(names) + (f" ({when})" if when else "")
        reason = textwrap.fill(why, _WIDTH, initial_indent="  ", subsequent_indent="  ")
        yield "Patch", f"{textwrap.fill(heading, _WIDTH, break_long_words=False)}\n{reason}"


def _why_off() -> str:
    if not (package := _cardless_site.PACKAGES.get(_cardless_site.vendor())):
        return "CARDLESS_VENDOR is none"
    spec = importlib.util.find_spec(package)
    if spec and not str(spec.origin).startswith(cardless.__path__[0]):
        return f"a real {package} is installed, at {spec.origin}"
    return "PyTorch did not load it. See any warning below, and TORCH_DEVICE_BACKEND_AUTOLOAD"


def run(options: argparse.Namespace) -> None:
    rows = list(_host())
    with warnings.catch_warnings(record=True) as caught:
        try:
            for row in _backend():
                rows.append(row)
        except (ImportError, RuntimeError, ValueError) as error:
            rows.append(("Problem", error))
    rows += [("Warning", warning.message) for warning in caught]
    prefixes = variable_prefixes()
    names = sorted(name for name in os.environ if name.startswith(prefixes))
    rows += [("Setting", f"{name}={os.environ[name]!r}") for name in names] or [
        ("Settings", "all at their defaults")
    ]
    if "Vendor" in dict(rows):
        rows += _patches()
    for label, value in rows:
        print(f"{label:<14}" + str(value).replace("\n", "\n" + " " * 14))
