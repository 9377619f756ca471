"""Makes the simulated card a device of PyTorch, under a vendor's name."""

import atexit
import functools
import os
import warnings
from types import ModuleType
from typing import Any

import torch
from torch.utils import backend_registration

from cardless import _C, _compile, _dry_run, _files, _plugins, _tracing
from cardless._api import autocast_lists, devices, exiting, graphs, late_errors, memory, sharing
from cardless._checks import hazards, sites
from cardless._checks.rules import Judge
from cardless._summary import gathering
from cardless._warnings import never_raising


def lazy_methods() -> list[object]:
    """The methods that a lazy module's parameters have before their shape is known."""
    methods: list[object] = vars(torch.nn.parameter)["UninitializedTensorMixin"]._allowed_methods
    return methods


def _prepare_dry_run() -> None:
    if not _C.settings().is_dry_run:
        return
    # Their checks would read False.
    torch.distributions.Distribution.set_default_validate_args(False)
    profile: Any = torch.profiler.profile
    export = profile.export_chrome_trace

    # A trace has the estimates of time, so it must not be discarded with the program's files.
    @functools.wraps(export)
    def export_for_good(self: object, path: str, *arguments: Any, **options: Any) -> None:
        if type(self).export_chrome_trace is not export_for_good:  # type: ignore[attr-defined]
            export(self, path, *arguments, **options)  # A subclass writes the final file itself.
        else:
            _files.export_report(path, lambda draft: export(self, draft, *arguments, **options))

    profile.export_chrome_trace = export_for_good


def _be_no_accelerator_without_devices() -> None:
    """PyTorch names any backend that is registered, and programs then put tensors there."""

    def unless_none(name: str, absent: torch.device | None) -> None:
        present = getattr(torch._C, name)
        setattr(torch._C, name, lambda *a, **k: present(*a, **k) if _C.device_count() else absent)

    if _C.device_count() == 0:
        built_in = torch.device("cuda") if torch._C._has_cuda else None
        unless_none("_accelerator_getAccelerator", built_in)
        unless_none("_get_accelerator", built_in or torch.device("cpu"))


def has_usable_gpu() -> bool:
    # Asked any other way, CUDA starts, and then cannot be used in a forked child.
    switch = "PYTORCH_NVML_BASED_CUDA_CHECK"
    if switch in os.environ:
        return torch.cuda.is_available()
    os.environ[switch] = "1"
    try:
        return torch.cuda.is_available()
    finally:
        del os.environ[switch]


@never_raising()
def register(
    name: str, module: ModuleType, autocast: dict[_C.AutocastPolicy, str], judge: Judge
) -> None:
    """Afterwards `torch.device(name)` is the card and `torch.<name>` is `module`.

    `autocast` has the overloads that only this vendor casts.
    """
    if (owner := torch._C._get_privateuse1_backend_name()) != "privateuseone":
        raise ImportError(f"PyTorch has room for one out-of-tree device, and {owner!r} has it.")
    if has_usable_gpu():
        warnings.warn(
            f"This machine has a GPU, but cardless takes over torch.accelerator for its simulated "
            f"{name}. Set CARDLESS_VENDOR=none to switch cardless off.",
            stacklevel=1,
        )
    _dry_run.protect_files()
    devices.start_checks.append(_dry_run.check_start)
    backend_registration.rename_privateuse1_backend(name)
    judge.install()
    hazards.watch()
    late_errors.install()
    gathering.watch()
    devices.start_observers.append(_prepare_dry_run)
    _C.watch_out_of_memory(sites.untraced(memory.tell_out_of_memory))
    _C.register_device()
    _C.register_accelerator_graph(graphs.Graph)
    _be_no_accelerator_without_devices()
    _plugins.load_at_import()
    _tracing.install()
    _compile.install()
    torch._register_device_module(name, module)
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    lazy_methods().append(vars(torch.Tensor)[name])
    autocast_lists.register(autocast)

    activities: Any = torch.profiler.ProfilerActivity
    setattr(activities, name.upper(), activities.PrivateUse1)
    sharing.install()
    atexit.register(exiting.await_autograd)
