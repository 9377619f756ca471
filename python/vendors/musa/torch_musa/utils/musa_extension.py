"""Builds extensions of host C++. Flags for `mcc` are unused, since device source is refused."""

import os
from collections.abc import Sequence
from typing import Any

from torch.utils import cpp_extension

from cardless._api import extensions

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
_TOOLKIT = extensions.Toolkit(
    include_dirs=[os.path.join(_PACKAGE, "include")],
    libraries=["musa", "musa_kernels", "musa_python", "musart"],
)

# This is never None, which build scripts take to mean that there is no card.
MUSA_HOME = os.environ.get("MUSA_HOME") or os.environ.get("MUSA_PATH") or _PACKAGE
MUDNN_HOME = os.environ.get("MUDNN_HOME") or os.environ.get("MUDNN_PATH")


def include_paths(musa: bool = False) -> list[str]:
    """Returns the header folders, which include the toolkit's whatever `musa` is."""
    return [*_TOOLKIT.include_dirs, *cpp_extension.include_paths()]


def library_paths(musa: bool = False) -> list[str]:
    """Returns only PyTorch's library folders, since the simulated toolkit is header-only."""
    return cpp_extension.library_paths()


def _check_flags(flags: dict[str, list[str]] | list[str]) -> None:
    if "force_mcc" in (flags.get("cxx", []) if isinstance(flags, dict) else flags):
        extensions.refuse("force_mcc asks for the device's compiler")


def MUSAExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:  # noqa: N802
    """Returns a `setuptools.Extension`. `extra_compile_args` may have the keys `cxx` and `mcc`."""
    if any([kwargs.pop("dlink", False), kwargs.pop("dlink_libraries", None)]):
        extensions.refuse("dlink links device code")
    extension = _TOOLKIT.extension(name, sources, *args, **kwargs)
    _check_flags(extension.extra_compile_args)
    return extension


class BuildExtension(cpp_extension.BuildExtension):
    """The command `build_ext`. It also checks extensions that were made or changed by hand."""

    def build_extensions(self) -> None:
        for extension in self.extensions:
            extensions.check_sources(extension.sources)
            _check_flags(extension.extra_compile_args)
        super().build_extensions()


def _host_options(
    uses_sycl: object, ldflags: Sequence[str] | None, include_dirs: Sequence[str] | None
) -> dict[str, Any]:
    if uses_sycl:
        raise RuntimeError("MUSA has no SYCL extensions.")
    return {
        "extra_ldflags": _TOOLKIT.link_flags(ldflags),
        "extra_include_paths": [*_TOOLKIT.include_dirs, *(include_dirs or [])],
    }


def load(
    name: str,
    sources: str | Sequence[str],
    extra_cflags: Sequence[str] | None = None,
    extra_musa_cflags: Sequence[str] | None = None,
    extra_sycl_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[str] | None = None,
    build_directory: str | None = None,
    verbose: bool = False,
    with_musa: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
) -> Any:
    """Works as PyTorch's `load`. The MUSA headers are available whatever `with_musa` is."""
    paths = [os.fspath(sources)] if isinstance(sources, str | os.PathLike) else list(sources)
    extensions.check_sources(paths)
    return cpp_extension.load(
        name,
        paths,
        extra_cflags,
        build_directory=build_directory,
        verbose=verbose,
        is_python_module=is_python_module,
        is_standalone=is_standalone,
        keep_intermediates=keep_intermediates,
        **_host_options(with_sycl or extra_sycl_cflags, extra_ldflags, extra_include_paths),
    )


def load_inline(
    name: str,
    cpp_sources: str | Sequence[str],
    musa_sources: str | Sequence[str] | None = None,
    sycl_sources: str | Sequence[str] | None = None,
    functions: str | list[str] | dict[str, str] | None = None,
    extra_cflags: Sequence[str] | None = None,
    extra_musa_cflags: Sequence[str] | None = None,
    extra_sycl_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[str] | None = None,
    build_directory: str | None = None,
    verbose: bool = False,
    with_musa: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
) -> Any:
    """Works as `load`, for source code in strings."""
    if musa_sources:
        extensions.refuse("musa_sources is device source")
    texts = [cpp_sources] if isinstance(cpp_sources, str) else list(cpp_sources)
    extensions.check_text("\n".join(texts), "cpp_sources")
    uses_sycl = with_sycl or sycl_sources or extra_sycl_cflags
    return cpp_extension.load_inline(
        name,
        texts,
        functions=functions,
        extra_cflags=extra_cflags,
        build_directory=build_directory,
        verbose=verbose,
        is_python_module=is_python_module,
        with_pytorch_error_handling=with_pytorch_error_handling,
        keep_intermediates=keep_intermediates,
        use_pch=use_pch,
        **_host_options(uses_sycl, extra_ldflags, extra_include_paths),
    )
