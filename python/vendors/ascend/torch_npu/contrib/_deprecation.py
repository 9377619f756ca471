import warnings


def warn_deprecated(name: str, successor: str) -> None:
    """Warns that `name` is deprecated, at the line that called it."""
    message = f"torch_npu.contrib's {name} is deprecated: use {successor}."
    warnings.warn(message, FutureWarning, stacklevel=3)
