"""Makes the simulated card a device of PyTorch, under a vendor's name."""

import atexit
import functools
import os
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import _cardless_site
import torch
from torch.utils import backend_registration

from cardless import _C, _compile, _dry_run, _files, _plugins, _tracing
from cardless._api import autocast_lists, devices, exiting, graphs, late_errors, memory, sharing
from cardless._checks import hazards, rules, sites
from cardless._summary import gathering
from cardless._torch import backports, import_hook, internals, patches
from cardless._warnings import never_raising

if TYPE_CHECKING:
    from cardless._checks.judge import Judge

_EXPORT_TRACE = patches.declare(
    "torch.profiler.profile.export_chrome_trace",
    "A dry run discards the files that the program writes, but its trace has the time estimates.",
    "when a dry run starts the device",
)


def lazy_methods() -> list[object]:
    """Returns the methods that a lazy module's parameters allow before their shape is known."""
    mixin = torch.nn.parameter.UninitializedTensorMixin  # type: ignore[attr-defined]
    why = "A lazy module's parameters can move to the device before their shape is known."
    methods: list[object] = patches.table(mixin, "_allowed_methods", why)
    return methods


def _outliving_dry_run(export: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(export)
    def export_and_keep(self: Any, path: str, *arguments: Any, **options: Any) -> None:
        if type(self).export_chrome_trace is not export_and_keep:
            export(self, path, *arguments, **options)  # A subclass writes the final file itself.
        else:
            _files.export_report(path, lambda draft: export(self, draft, *arguments, **options))

    return export_and_keep


def _prepare_dry_run() -> None:
    if _C.settings().is_dry_run:
        # Argument validation would fail, since it reads values that a dry run does not compute.
        torch.distributions.Distribution.set_default_validate_args(False)
        _EXPORT_TRACE.wrap(_outliving_dry_run)


def _hide_accelerator_without_devices() -> None:
    def answering(absent: torch.device | None) -> patches.Wrapper:
        return lambda original: lambda *a, **k: original(*a, **k) if _C.device_count() else absent

    if _C.device_count() == 0:
        why = "With no device, programs must not be told that the backend is the accelerator."
        built_in = torch.device("cuda") if internals.IS_CUDA_BUILD else None
        patches.wrap(torch._C, "_accelerator_getAccelerator", answering(built_in), why)
        patches.wrap(torch._C, "_get_accelerator", answering(built_in or torch.device("cpu")), why)


def _exempt_printing_from_rules() -> None:
    why = "Printing casts to float64, which the rules would report and the vendors patch it not to."
    patches.wrap(torch._tensor_str, "_str", rules.lifted(), why)


def _name_profiler_activity(name: str) -> None:
    activities = torch.profiler.ProfilerActivity
    why = "The vendors' users choose the device's profiler activity by this name."
    patches.add(activities, name.upper(), activities.PrivateUse1, why)


def has_usable_gpu() -> bool:
    # Any other check initializes CUDA, which a forked child could then no longer use.
    switch = "PYTORCH_NVML_BASED_CUDA_CHECK"
    if switch in os.environ:
        return torch.cuda.is_available()
    os.environ[switch] = "1"
    try:
        return torch.cuda.is_available()
    finally:
        del os.environ[switch]


def _install_plain_triton() -> None:
    from cardless import _triton

    _triton.install()


def _offer_triton(install: Callable[[], None]) -> None:
    import_hook.after_import("triton", lambda _: install())

    def counting_the_card(has_triton: Callable[[], bool]) -> Callable[[], bool]:
        return functools.cache(lambda: has_triton() or internals.has_triton_package())

    why = "Dynamo traces Triton kernels only if one of the devices that it knows can run them."
    patches.wrap_on_import("torch.utils._triton", "has_triton", counting_the_card, why)


@never_raising()
def register(
    name: str,
    module: ModuleType,
    autocast: dict[_C.AutocastPolicy, str],
    judge: Callable[[], "Judge"],
    triton: Callable[[], None] = _install_plain_triton,
) -> None:
    """Makes `torch.device(name)` the simulated card, and `torch.<name>` the module `module`.

    `autocast` lists the overloads that only this vendor casts. `judge` is called when a rule is
    first needed, and `triton` once the program has imported Triton.
    """
    if (owner := internals.backend_name()) != "privateuseone":
        raise ImportError(f"PyTorch has room for one out-of-tree device, and {owner!r} has it.")
    if has_gpu := has_usable_gpu():
        warnings.warn(
            f"This machine has a GPU, but cardless takes over torch.accelerator for its simulated "
            f"{name}. Set CARDLESS_VENDOR=none to switch cardless off.",
            stacklevel=1,
        )
    _dry_run.protect_files()
    devices.start_checks.append(_dry_run.check_start)
    backend_registration.rename_privateuse1_backend(name)
    rules.install(judge)
    _exempt_printing_from_rules()
    hazards.watch()
    late_errors.install()
    gathering.watch()
    devices.start_observers.append(_prepare_dry_run)
    _C.watch_out_of_memory(sites.untraced(memory.tell_out_of_memory))
    _C.register_device(_cardless_site.vendor())
    _C.register_accelerator_graph(graphs.Graph)
    _hide_accelerator_without_devices()
    _plugins.load_at_import()
    _tracing.install()
    _compile.install()
    # Triton takes only one driver, so a machine's GPU keeps it.
    if _C.device_count() > 0 and not has_gpu:
        _offer_triton(triton)
    internals.register_device_module(name, module)
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    lazy_methods().append(getattr(torch.Tensor, name))
    autocast_lists.register(autocast)
    _name_profiler_activity(name)
    sharing.install()
    backports.install()
    atexit.register(exiting.await_autograd)
