"""What shows only in a process of its own: imports and settings."""

import pytest
from support import run_script


@pytest.mark.parametrize("first", ["torch", "torch_npu", "cardless"])
def test_any_import_loads_the_backend_and_starts_nothing(first):
    source = f"""
        import {first}, os, torch
        assert torch.npu.is_available() and torch.npu.device_count() == 2
        torch.manual_seed(1)
        torch.ones(2, requires_grad=True).sum().backward()
        assert not torch.npu.is_initialized()
        os.environ["CARDLESS_DEVICES"] = "3"
        print(torch.ones(2, device="npu:2").sum().item())
        os.environ["CARDLESS_DEVICES"] = "1"
        print(torch.npu.device_count())
    """
    assert run_script(source).split() == ["2.0", "3"]


def test_a_bad_setting_is_an_error_at_first_use_and_can_be_mended():
    source = """
        import os, pytest, torch
        assert torch.npu.is_available()
        for name in ["VENDOR", "SOC", "DEVICES", "MEMORY", "ISA", "FALLBACK"]:
            with pytest.raises(RuntimeError, match=f'CARDLESS_{name}="bad" .* accepts'):
                torch.ones(1, device="npu")
            del os.environ[f"CARDLESS_{name}"]
        print(torch.ones(1, device="npu").item())
    """
    names = ["VENDOR", "SOC", "DEVICES", "MEMORY", "ISA", "FALLBACK"]
    assert run_script(source, **{f"CARDLESS_{name}": "bad" for name in names}) == "1.0"


def test_settings_describe_the_machine():
    source = """
        import pytest, torch
        print(torch.npu.get_device_name(), torch.npu.is_jit_compile_false())
        x = torch.ones(3, device="npu")
        with pytest.raises(torch.OutOfMemoryError, match="256.00 MiB total"):
            torch.empty(257 << 20, dtype=torch.uint8, device="npu")
        with pytest.raises(NotImplementedError, match="linalg_inv.*CARDLESS_FALLBACK=error"):
            torch.linalg.inv(x[:1, None])
        print(x)
    """
    output = run_script(
        source, CARDLESS_SOC=" ascend910a ", CARDLESS_MEMORY="256MiB", CARDLESS_FALLBACK="Error"
    )
    assert output == "Ascend910A False\ntensor([1., 1., 1.], device='npu:0')"


def test_with_no_devices_the_error_names_the_setting():
    source = """
        import pytest, torch
        torch.ones(2, requires_grad=True).sum().backward()
        with pytest.raises(RuntimeError, match="CARDLESS_DEVICES is 0"):
            torch.ones(1, device="npu")
        print(torch.npu.is_available())
    """
    assert run_script(source, CARDLESS_DEVICES="0") == "False"


def test_a_program_may_end_with_a_backward_pass():
    script = """
        import torch
        torch.nn.Linear(2, 2).npu()(torch.ones(2, 2).npu()).sum().backward()
        print("done")
    """
    assert run_script(script) == "done"
