"""When the backend loads with `import torch`, and when it stays out of the way."""

import shutil
from pathlib import Path

import pytest
from support import run_python, run_script

import cardless

IS_OFF = """
    import importlib.metadata, importlib.util, sys, torch
    assert importlib.util.find_spec("torch_npu") is None
    assert not list(importlib.metadata.distributions(name="torch_npu"))
    assert not hasattr(torch, "npu") and "cardless._C" not in sys.modules
    print(torch.ones(2).sum().item())
"""


def test_no_vendor_switches_it_off():
    assert run_script(IS_OFF, CARDLESS_VENDOR=" None ") == "2.0"
    assert run_script("\n    import os; os.environ['CARDLESS_VENDOR'] = 'none'" + IS_OFF) == "2.0"


@pytest.mark.parametrize("place", ["insert(0, ", "append("])
def test_a_real_torch_npu_wins_wherever_it_is_on_the_path(tmp_path, place):
    (tmp_path / "torch_npu").mkdir()
    (tmp_path / "torch_npu" / "__init__.py").write_text("def load(): print('real')")
    facts = tmp_path / "torch_npu-9.9.dist-info"
    facts.mkdir()
    (facts / "METADATA").write_text("Name: torch_npu\nVersion: 9.9")
    (facts / "entry_points.txt").write_text("[torch.backends]\ntorch_npu = torch_npu:load")
    source = f"""
        import importlib.metadata, sys
        sys.path.{place}{str(tmp_path)!r})
        import torch
        print(importlib.metadata.version("torch_npu"), hasattr(torch, "npu"))
    """
    assert run_script(source) == "real\n9.9 False"


def test_a_bare_folder_of_that_name_is_no_real_torch_npu(tmp_path):
    (tmp_path / "torch_npu").mkdir()
    assert run_python("-c", "import torch; torch.npu.init()", cwd=tmp_path).returncode == 0


def test_another_pytorch_is_named_and_still_imports(tmp_path):
    package = tmp_path / "cardless"
    skipped = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(
        Path(cardless.__file__).parent, package, ignore=skipped, copy_function=shutil.copyfile
    )
    shutil.rmtree(package / "_cores")
    (package / "_cores" / "1.2.3").mkdir(parents=True)

    result = run_python("-c", "if True:" + IS_OFF, cwd=tmp_path)
    assert result.stdout == "2.0\n"
    assert result.stderr.count("built for PyTorch 1.2.3, but PyTorch is ") == 1
    assert "pip install --force-reinstall" in result.stderr
    for source in ("import torch_npu", "import cardless; cardless.stats()"):
        result = run_python("-c", source, cwd=tmp_path)
        assert "ImportError: This cardless was built for PyTorch 1.2.3" in result.stderr
    assert (
        "Problem       This cardless" in run_python("-m", "cardless", "info", cwd=tmp_path).stdout
    )


def test_it_warns_once_beside_a_gpu_and_loads():
    source = """if True:
        import torch
        torch.cuda.is_available = lambda: True
        torch._import_device_backends()
        import torch_npu
        print(torch.accelerator.current_accelerator())
    """
    result = run_python("-W", "always", "-c", source, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert result.stdout == "npu\n"
    assert result.stderr.count("takes over torch.accelerator") == 1
    assert "CARDLESS_VENDOR=none" in result.stderr


def test_it_yields_to_another_backend():
    source = """if True:
        import torch
        torch.utils.rename_privateuse1_backend("other")
        torch._import_device_backends()
    """
    result = run_python("-c", source, TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert result.returncode == 0
    assert "cardless is off. PyTorch has room for one out-of-tree device" in result.stderr
