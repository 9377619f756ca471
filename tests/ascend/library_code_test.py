"""A library whose extension is compiled for the card."""

import importlib
import sysconfig

import pytest
import torch
from support import build_c, build_op, plugin_source, run_script

import cardless

BINARY = """
    void runtime(void);
    void entry(void) { runtime(); }
    const char* strings[] = {
        "", "%s", "twice(Tensor x) -> Tensor", "thrice(Tensor self) -> Tensor",
        "split.list(Tensor[] x,   float eps=1e-6) -> (Tensor a, Tensor b)", "f(not a) -> schema!"};
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Gives a function that makes a package, whose extension needs a library that is absent."""

    def make(name, needed="libtorch_npu.so"):
        folder = tmp_path / name
        folder.mkdir()
        (folder / "__init__.py").write_text(
            f"import torch\nf = lambda x: torch.ops.{name}.twice(x)"
        )
        runtime = build_c("void runtime(void) {}", tmp_path / "r.so", f"-Wl,-soname,{needed}")
        file = folder / f"kernels{sysconfig.get_config_var('EXT_SUFFIX')}"
        return build_c(BINARY % name, file, "-Wl,--no-as-needed", f"-Wl,{runtime}")

    monkeypatch.syspath_prepend(tmp_path)
    return make


def test_the_import_succeeds_and_each_call_points_to_the_docs(library):
    library("imported")
    kernels, x = importlib.import_module("imported.kernels"), torch.ones(2).npu()
    with pytest.raises(NotImplementedError, match=r"imported\.kernels\.launch .*libraries\.md"):
        kernels.launch(x)
    with pytest.raises(NotImplementedError, match=r"torch\.ops\.imported\.split .*libraries\.md"):
        torch.ops.imported.split([x])


def test_a_python_kernel_or_a_plugin_takes_an_operators_place(library, tmp_path):
    torch.ops.load_library(str(library("loaded")))
    torch.library.register_kernel("loaded::twice", "npu", lambda x: x * 2)
    text = plugin_source("loaded::thrice", "x * 3", kSignature="(Tensor self) -> Tensor")
    cardless.load_plugin(build_op(tmp_path / "thrice.cc", tmp_path / "thrice.so", text))
    x = torch.ones(2).npu()
    assert torch.ops.loaded.thrice(torch.ops.loaded.twice(x)).tolist() == [6, 6]


def test_an_extension_that_lacks_another_library_still_fails(library):
    file = library("broken", needed="libother.so")
    with pytest.raises(ImportError, match=r"libother\.so"):
        importlib.import_module("broken.kernels")
    with pytest.raises(OSError, match=r"Could not load|libother"):
        torch.ops.load_library(str(file))


def test_fla_npu_is_offered_only_to_vllm_ascend(tmp_path):
    (tmp_path / "vllm_ascend.py").touch()
    source = """
        import importlib.util, pytest, torch
        print(importlib.util.find_spec("fla_npu"))
        import vllm_ascend
        from fla_npu.ops.ascendc import recurrent_kda
        pytest.raises(NotImplementedError, recurrent_kda)
    """
    assert run_script(source, PYTHONPATH=str(tmp_path)) == "None"
