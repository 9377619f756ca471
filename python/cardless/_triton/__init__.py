"""Connects Triton to the card. This package is imported only after Triton itself.

Triton's own front end turns a kernel into its IR, TTIR, and core/triton runs that.

| Module | Job |
| --- | --- |
| `backend` | A compiler and a driver for upstream Triton, and what any vendor's have in common |
| `ir` | Prepares a module's text for the core |
| `launcher` | Passes a call's arguments to the core |
| `tuning` | Has `triton.autotune` choose without timing |
"""

import warnings

import triton


def release() -> tuple[int, ...]:
    return tuple(map(int, triton.__version__.split(".")[:2]))


def is_at_least(major: int, minor: int, package: str) -> bool:
    """Warns if the package is older. The program goes on, since it may never launch a kernel."""
    if release() < (major, minor):
        warnings.warn(
            f"cardless runs kernels with {package} {major}.{minor} or later, and this is "
            f"{triton.__version__}. Triton will find no driver for the card.",
            stacklevel=1,
        )
    return release() >= (major, minor)


def install() -> None:
    """Offers the card to upstream Triton."""
    if is_at_least(3, 3, "Triton"):
        from cardless._triton import backend

        backend.install()
