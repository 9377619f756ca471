def _register_atb_extensions() -> None:
    """Has nothing to load, since ATB's operators are plugins, which `import torch` declares."""
