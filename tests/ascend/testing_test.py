"""torch_npu.testing."""

import math
import unittest

import numpy as np
import pytest
import torch

from torch_npu.testing import common_utils, decorator, testcase
from torch_npu.testing.common_distributed import skipIfUnsupportMultiNPU


def ones_but(count, value, dtype=torch.float32):
    x = torch.ones(20000, dtype=dtype)
    x[:count] = value
    return x


@pytest.mark.parametrize(
    ("x", "y", "equal"),
    [
        (ones_but(2, 9).npu(), ones_but(0, 0), True),
        (ones_but(3, 9), ones_but(0, 0), False),
        (ones_but(20, 9, torch.half), ones_but(0, 0, torch.half), True),
        (ones_but(1, 9, torch.bfloat16), ones_but(0, 0, torch.bfloat16), False),
        (ones_but(1, 0, torch.bool), ones_but(0, 0, torch.bool), False),
        (ones_but(9, math.nan), ones_but(9, math.nan), True),
        (ones_but(1, math.nan), ones_but(0, 0), False),
        (ones_but(9, math.inf), ones_but(9, math.inf), False),
        (np.full(9, 1e6), np.full(9, 1e6 + 1), True),
        (np.ones(2), np.ones(2, np.float32), False),
        ([1.0, 2.0], [1.0], True),
    ],
)
def test_assert_rtol_equal(x, y, equal):
    assert passes(testcase.TestCase().assertRtolEqual, x, y) == equal


def passes(assertion, *arguments, **options):
    try:
        assertion(*arguments, **options)
    except AssertionError:
        return False
    return True


def test_assert_equal():
    check = testcase.TestCase().assertEqual
    assert passes(check, {"a": [torch.ones(2).npu(), 1]}, {"a": [torch.ones(2).int(), 1 + 1e-6]})
    assert not passes(check, torch.ones(2), torch.ones(2) + 1e-4)
    assert not passes(check, torch.ones(2), torch.ones(1))
    assert not passes(check, [1], [1, 2])
    assert not passes(check, ones_but(1, math.inf), ones_but(1, math.inf))
    assert passes(check, ones_but(1, math.inf), ones_but(1, math.inf), allow_inf=True)


def test_decorators_expand_and_skip():
    @decorator.instantiate_tests
    class Suite(testcase.TestCase):
        @decorator.Dtypes(torch.float, torch.half)
        @decorator.Formats(0, 2)
        def test_data(self, device, dtype, npu_format):
            cpu, npu = common_utils.create_dtype_tensor((2, 3), dtype, npu_format, device=device)
            self.assertRtolEqual(cpu, npu)

        @common_utils.SupportedDevices(["Ascend310P"])
        def test_other_chip(self):
            self.fail()

        @skipIfUnsupportMultiNPU(3)
        def test_more_devices(self):
            self.fail()

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Suite).run(unittest.TestResult())
    assert hasattr(Suite, "test_data_float16_2")
    assert (result.testsRun, len(result.skipped), result.wasSuccessful()) == (6, 2, True)


def test_a_whole_class_can_be_limited_to_some_chips():
    def ran_on(chip):
        @common_utils.SupportedDevices([chip])
        class Limited(unittest.TestCase):
            def test(self):
                self.assertEqual(torch.ones(1).npu().item(), 1)  # noqa: PT009

        result = Limited("test").run()
        return result.wasSuccessful() and not result.skipped

    assert ran_on("Ascend910B")
    assert not ran_on("Ascend310P")


def test_a_subclass_may_look_up_the_method_that_pytest_names():
    case = testcase.TestCase("runTest")
    assert callable(case.runTest)
    assert not hasattr(case, "other")
    assert not hasattr(testcase.TestCase, "runTest")


def test_equal_infinities_still_need_to_be_allowed():
    compare, x = testcase.TestCase().assertEqual, torch.tensor([1, torch.inf])
    compare(x, x + 1e-7, allow_inf=True)
    with pytest.raises(AssertionError, match="differ by nan"):
        compare(x, x)
