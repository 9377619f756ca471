"""Checks the options of super kernels, which fuse a graph's kernels on the card."""

from typing import Any

# Each option maps to its type, to a list of its items' type, or to its nested options.
_OPTIMIZE: dict[str, Any] = {
    **dict.fromkeys(["auto_op_parallel", "constant_codegen", "early_start"], int),
    **dict.fromkeys(["preload_code", "split_mode", "stream_fusion"], int),
    "aggressive_opt_strategies": {
        f"{kind}_breaker_bypass": int for kind in ("event", "task", "value")
    },
    "dcci_after_kernel_end": [str],
    "dcci_before_kernel_start": [str],
    "dcci_disable_on_kernel": [str],
    "opt_extend": str,
    "ubuf_lock_ignore_kernel": [str],
}
_DEBUG: dict[str, Any] = {
    "debug_cross_core_sync_check": int,
    "debug_extend": str,
    "debug_op_exec_trace": int,
    "debug_per_op_max_core_num": int,
    "debug_sync_all": int,
}


def _check(name: str, value: Any, form: Any) -> None:
    kind: Any = form if isinstance(form, type) else type(form)
    if not isinstance(value, kind):
        raise RuntimeError(f"{name} must be {kind.__name__}, but got {type(value).__name__}.")
    if isinstance(form, list):
        for i, item in enumerate(value):
            _check(f"{name}[{i}]", item, form[0])
    elif isinstance(form, dict):
        for key, item in value.items():
            if key not in form:
                raise RuntimeError(f"{name} has no option {key!r}. It has {', '.join(form)}.")
            _check(f"{name}[{key!r}]", item, form[key])


def check_options(optimize: object, debug: object) -> None:
    _check("optimize_options", {} if optimize is None else optimize, _OPTIMIZE)
    _check("debug_options", {} if debug is None else debug, _DEBUG)


def super_kernel_scope_begin(scope_name: str | None = None) -> None:
    """Only checks the name, since a scope changes only the card's speed."""
    if scope_name is not None and not (isinstance(scope_name, str) and scope_name.strip()):
        raise RuntimeError(f"scope_name must be None or a name, but got {scope_name!r}.")


super_kernel_scope_end = super_kernel_scope_begin
