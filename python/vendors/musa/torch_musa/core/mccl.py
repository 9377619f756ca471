"""`torch.musa.mccl`."""


def version() -> tuple[int, int, int]:
    """Returns the release of MCCL whose behaviour is simulated."""
    return 2, 11, 4
