"""Re-exports the test helpers from the module in which the vendor defines them."""

import importlib.util

from torch_musa.testing._comparators import (
    AbsDiffComparator,
    BooleanComparator,
    Comparator,
    DefaultComparator,
    QuantizedComparator,
    RelDiffComparator,
)
from torch_musa.testing._decorators import (
    MULTIGPU_AVAILABLE,
    MUSA_AVAILABLE,
    skip_if_musa_unavailable,
    skip_if_not_multiple_musa_device,
    skip_on_cpu_arch,
    test_on_nonzero_card_if_multiple_musa_device,
)
from torch_musa.testing._inplace_check import InplaceOpChek
from torch_musa.testing._op_test import OpTest
from torch_musa.testing._samples import (
    _complex_cpu_to_musa_adjust,
    _complex_musa_to_cpu_adjust,
    gen_ip_port,
    get_all_support_types,
    get_all_support_types_withfp16,
    get_all_types,
    get_float_types,
    get_raw_data,
)
from torch_musa.testing.common_utils import get_musa_arch

_HAS_TRITON = importlib.util.find_spec("triton") is not None
