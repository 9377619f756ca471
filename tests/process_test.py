"""What shows only in a process of its own: imports, settings, signals, forks and the exit."""

import pytest
from support import run_python, run_script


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


def test_with_no_devices_cpu_programs_run():
    source = """
        import pytest, torch
        torch.ones(2, requires_grad=True).sum().backward()
        with pytest.raises(RuntimeError, match="CARDLESS_DEVICES is 0"):
            torch.ones(1, device="npu")
        print(torch.npu.is_available())
    """
    assert run_script(source, CARDLESS_DEVICES="0") == "False"


def test_ctrl_c_ends_a_wait():
    source = """
        import os, pytest, signal, threading, torch, cardless
        x = torch.ones(3, device="npu")
        hold = cardless._C.Hold()
        for wait in (torch.npu.synchronize, x.cpu):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                wait()
        hold.release()
        print(x.sum().item())
    """
    assert run_script(source) == "3.0"


def test_an_exit_does_not_wait_for_queued_work():
    source = """if True:
        import sys, torch
        x = torch.empty(4000, 4000, device="npu")
        for _ in range(3000):
            x @ x
        sys.exit(3)
    """
    assert run_python("-c", source).returncode == 3


def test_a_forked_child_gets_the_vendors_error():
    source = """
        import os, torch
        x = torch.ones(3, device="npu")
        if os.fork() == 0:
            try:
                x + 1
            except RuntimeError as error:
                del x
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_script(source).startswith("Cannot re-initialize NPU in forked subprocess")


def test_a_program_may_end_with_a_backward_pass():
    script = """
        import torch
        torch.nn.Linear(2, 2).npu()(torch.ones(2, 2).npu()).sum().backward()
        print("done")
    """
    assert run_script(script) == "done"
