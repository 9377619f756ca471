"""Turns a module of TTIR into the text that the core reads."""

import tempfile
from pathlib import Path
from typing import Any

from triton._C.libtriton import ir, passes


def _run_passes(module: Any, adders: list[Any]) -> Any:
    manager = ir.pass_manager(module.context)
    for add in adders:
        add(manager)
    # Since Triton 3.6, a run of passes also takes a name.
    manager.run(module, *["cardless"] * ("str" in manager.run.__doc__))
    return module


def inlined(module: Any) -> Any:
    """Inlines the module's calls, which is also the first step of every vendor's compiler."""
    return _run_passes(module, [passes.common.add_inliner])


def copied(module: Any) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.ttir")
        path.write_text(str(module), encoding="utf-8")
        copy = ir.parse_mlir_module(str(path), module.context)
    copy.context = module.context
    return copy


def executable_text(module: Any) -> bytes:
    """Returns the module in MLIR's generic form. The module cannot be used afterwards."""
    # These rewrite tensor descriptors and block pointers. Each release has one or both.
    rewrites = ("add_rewrite_tensor_descriptor_to_pointer", "add_rewrite_tensor_pointer")
    _run_passes(
        module,
        [
            *(getattr(passes.ttir, name) for name in rewrites if hasattr(passes.ttir, name)),
            passes.common.add_canonicalizer,
            passes.common.add_symbol_dce,
        ],
    )
    # Triton has no switch for the generic form, but MLIR prints a module so if it does not verify.
    # An attribute without a dialect is enough for that.
    module.set_attr("generic", ir.builder(module.context).get_bool_attr(True))
    return str(module).encode()
