"""The imitated release of torch_npu follows the PyTorch that is installed."""

import importlib.metadata
import importlib.util
import re

import pytest
import torch
from _cardless_ascend import releases
from support import run_python, run_script

import torch_npu


@pytest.fixture
def with_torch(tmp_path):
    """Gives the variables under which a PyTorch of some version seems to be installed."""

    def variables(version):
        (tmp_path / "torch").mkdir(exist_ok=True)
        (tmp_path / "torch/__init__.py").write_text("raise SystemExit('PyTorch was imported')")
        (tmp_path / "torch/version.py").write_text(f"__version__ = {version!r}")
        return {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

    return variables


def test_all_the_versions_agree_with_the_running_pytorch():
    assert torch_npu.__version__.split(".")[:2] == torch.__version__.split(".")[:2]
    assert torch_npu.version.__version__ == torch_npu.__version__
    assert importlib.metadata.version("torch_npu") == torch_npu.__version__
    assert torch_npu.version.git_version == releases.imitated().commit
    assert torch.version.cann == torch_npu.utils.get_cann_version() == releases.imitated().cann


@pytest.mark.parametrize(
    ("pytorch", "expected"),
    [
        ("2.7.1+cpu", "2.7.1.post11 2.7.1.post11 9.2.0"),
        ("2.8.0", "2.8.0.post5 2.8.0.post5 9.0.0"),
        ("2.9.0", "2.9.0.post9 2.9.0.post9 9.2.0"),
        ("2.9.1+cu128", "2.9.1 2.9.1 9.0.0"),
        ("2.10.0a0+git1234", "2.10.0.post7 2.10.0.post7 9.2.0"),
        ("2.12.1", "2.12.0.post3 2.12.0.post3 9.2.0"),
        ("2.15.0", "2.15.0.post1 2.15.0.post1 9.3.0"),
        ("2.99.1", "2.99.0 {0.version} {0.cann}".format(releases.RELEASES[-1])),
    ],
)
def test_each_pytorch_has_its_release(with_torch, pytorch, expected):
    source = """
        from importlib.metadata import distributions
        from _cardless_ascend.releases import imitated
        (only,) = distributions(name="torch_npu")
        print(only.version, imitated().version, imitated().cann)
    """
    assert run_script(source, **with_torch(pytorch)) == expected


@pytest.mark.skipif(not importlib.util.find_spec("pip"), reason="this environment has no pip")
@pytest.mark.parametrize("uses_importlib", ["0", "1"], ids=["pkg_resources", "importlib"])
def test_pip_sees_an_upgrade_of_pytorch(with_torch, uses_importlib):
    def pip(pytorch, *words):
        variables = with_torch(pytorch) | {"_PIP_USE_IMPORTLIB_METADATA": uses_importlib}
        return run_python("-m", "pip", "--disable-pip-version-check", *words, **variables).stdout

    assert re.search(r"torch.npu +2\.7\.1\.post11\s", pip("2.7.1", "list"))
    assert "\nVersion: 2.10.0.post7\n" in pip("2.10.0", "show", "torch_npu")


def test_the_metadata_can_be_read_while_pytorch_is_absent():
    source = """
        import importlib.metadata, sys
        sys.modules["torch"] = None
        print(importlib.metadata.version("torch_npu"))
    """
    assert run_script(source) == "0+cardless.ascend"


def test_a_reader_that_was_imported_before_cardless_started_follows_too():
    source = f"""if True:
        import importlib.metadata, site
        site.main()
        assert importlib.metadata.version("torch_npu") == {torch_npu.__version__!r}
    """
    result = run_python("-S", "-c", source)
    assert result.returncode == 0, result.stderr


def test_starting_python_reads_no_version():
    source = "import sys; print(*(m for m in sys.modules if 'cardless' in m or 'torch' in m))"
    assert run_script(source) == "_cardless_site"


@pytest.mark.parametrize(
    ("release", "fall_back"),
    [
        ("2.8.0.post5", "aten::copysign.out aten::scatter_reduce.two_out"),
        ("2.10.0.post7", "aten::copysign.out"),
        ("2.15.0.post1", ""),
    ],
)
def test_the_release_decides_what_falls_back(release, fall_back):
    source = f"""
        from _cardless_ascend import releases
        releases.imitated = lambda: next(r for r in releases.RELEASES if r.version == {release!r})
        import cardless, torch
        x, index = torch.ones(2).npu(), torch.tensor([0, 0]).npu()
        assert x.copysign(-x).tolist() == [-1, -1]
        assert x.scatter_reduce(0, index, x, "sum").tolist() == [3, 1]
        print(*(finding.message.split("'")[1] for finding in cardless.findings()))
    """
    assert run_script(source) == fall_back
