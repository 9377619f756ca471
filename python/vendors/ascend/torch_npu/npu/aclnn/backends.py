import warnings


def version() -> None:
    """Only warns, as the vendor's function does."""
    warnings.warn("aclnn has no version of its own: see torch.version.cann.", stacklevel=2)
