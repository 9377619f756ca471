"""CANN's facts about a chip's buffers, by which Triton libraries choose their blocks."""

# The short name and the bytes of the unified buffer and of L1, by the start of a chip's name. They
# are from the platform files of hicann/runtime.
_SPECS = {
    "Ascend910A": ("Ascend910", 262144, 1048576),
    "Ascend910B": ("Ascend910B", 196608, 524288),
    "Ascend910_93": ("Ascend910_93", 196608, 524288),
    "Ascend310P": ("Ascend310P", 262144, 1048576),
    "Ascend950": ("Ascend950", 253952, 524288),
}

_chosen: str | None = None


def _specs_of(chip: str) -> dict[str, str | int]:
    for prefix, (short_name, unified, l1) in _SPECS.items():
        if chip.startswith(prefix):
            return {
                "SOC_VERSION": chip,
                "SHORT_SOC_VERSION": short_name,
                "UB_SIZE": unified,
                "L1_SIZE": l1,
            }
    raise ValueError(f"cardless does not know the chip {chip!r}.")


def set_current_compile_soc_info(soc_version: str) -> str:
    global _chosen
    _specs_of(soc_version)
    _chosen = soc_version
    return "success"


def get_soc_spec(key: str) -> str | int:
    """Describes the chip that was last chosen, or else the simulated one."""
    from cardless._api import devices

    specs = _specs_of(_chosen or devices.get_device_name())
    if key not in specs:
        raise NotImplementedError(f"cardless has no {key!r} for a chip. It has {', '.join(specs)}.")
    return specs[key]
