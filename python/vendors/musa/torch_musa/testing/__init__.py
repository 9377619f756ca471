"""The helpers that test suites for torch_musa are built on. They need pytest."""

import os

import torch

from torch_musa.testing.base_test_tool import (
    MULTIGPU_AVAILABLE,
    AbsDiffComparator,
    BooleanComparator,
    DefaultComparator,
    InplaceOpChek,
    OpTest,
    QuantizedComparator,
    RelDiffComparator,
    _complex_cpu_to_musa_adjust,
    _complex_musa_to_cpu_adjust,
    gen_ip_port,
    get_all_support_types,
    get_all_support_types_withfp16,
    get_all_types,
    get_float_types,
    get_raw_data,
    skip_if_musa_unavailable,
    skip_if_not_multiple_musa_device,
    test_on_nonzero_card_if_multiple_musa_device,
)
from torch_musa.testing.common_utils import (
    assert_equal,
    cpu_and_musa,
    freeze_rng_state,
    get_cycles_per_ms,
    get_musa_arch,
    needs_musa,
)

if os.environ.get("TORCH_MUSA_TESTING_NO_TF32"):
    torch.backends.mudnn.set_flags(False)  # type: ignore[attr-defined]
