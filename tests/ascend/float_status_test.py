"""The operators that read and clear the overflow flag."""

import pytest
from support import run_script

SOURCE = """
    import torch, torch_npu

    x = torch.full((4,), 60000.0).half().npu()
    status = torch_npu.npu_alloc_float_status(x)
    assert status.tolist() == [0] * 8
    for scale in 1, 2, None:
        x * scale if scale else torch_npu.npu_clear_float_status(status)
        flags = torch_npu.npu_get_float_status(status)
        print(int(flags[0]), flags.dtype)
"""


@pytest.mark.parametrize(
    ("chip", "flags", "dtype"), [("Ascend910A", "010", "float32"), ("Ascend910B2", "000", "int32")]
)
def test_only_a_chip_that_saturates_sets_the_flag(chip, flags, dtype):
    output = run_script(SOURCE, CARDLESS_SOC=chip, CARDLESS_RULES="report")
    assert output.splitlines() == [f"{flag} torch.{dtype}" for flag in flags]
