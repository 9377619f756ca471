"""torch_musa's ways to build an extension. ../extension_test.py covers the shared headers."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import setuptools
import torch
from support import run_python

import torch_musa.utils
from torch_musa.utils import musa_extension
from torch_musa.utils.cmake_lists_generator import CMakeListsGenerator
from torch_musa.utils.simple_porting import SimplePorting

# As it is written for CUDA.
TOTAL = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_runtime.h>
#include <torch/library.h>

TORCH_LIBRARY(ported, m) {
  m.def("total", [](const at::Tensor& x) {
    const at::cuda::OptionalCUDAGuard guard(x.device());
    const at::Tensor sum = x.sum();
    cudaStream_t stream = at::cuda::getCurrentCUDAStream();
    AT_CUDA_CHECK(cudaStreamSynchronize(stream));
    return SCALE * static_cast<double>(*sum.data_ptr<float>());
  });
}
"""
RULES = {
    "<ATen/cuda/CUDAContext.h>": '"torch_musa/csrc/aten/musa/MUSAContext.h"',
    "<c10/cuda/CUDAGuard.h>": '"torch_musa/csrc/core/MUSAGuard.h"',
    "at::cuda": "at::musa",
}
SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CUDAExtension

assert CUDA_HOME is not None
flags = {"cxx": ["-DSCALE=2", "-O0"], "nvcc": ["--use_fast_math"]}
sources = ["src_musa/total.cpp"]
total = CUDAExtension("total", sources, libraries=["cudart"], extra_compile_args=flags)
setup(name="total", ext_modules=[total], cmdclass={"build_ext": BuildExtension}, packages=[])
"""
# Without libtorch's tensors, which are slow to compile.
STREAM_ID = """
#include "torch_musa/csrc/core/MUSAGuard.h"

extern "C" int64_t StreamId(int device) {
  const c10::musa::MUSAGuard guard(device);
  return c10::musa::getCurrentMUSAStream().id() + OFFSET;
}
"""
REFUSAL = "cardless new-op.*docs/plugins.md"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    (tmp_path / "a project").mkdir()
    monkeypatch.chdir(tmp_path / "a project")
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "built"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def test_a_cuda_extension_is_ported_built_and_run():
    Path("src").mkdir()
    Path("src/total.cpp").write_text(TOTAL)
    Path("setup.py").write_text(SETUP)
    SimplePorting("src", mapping_rule=RULES).run()
    assert run_python("-m", "torch_musa.utils.musa_converter", "-r", ".").returncode == 0
    result = run_python("setup.py", "build_ext", "--inplace")
    assert result.returncode == 0, result.stdout + result.stderr

    torch.ops.load_library(*Path.cwd().glob("total*.so"))
    with torch.musa.stream(torch.musa.Stream(1)):
        assert torch.ops.ported.total(torch.ones(1 << 20, device="musa")) == 2 << 20


def test_load_builds_a_library():
    Path("id.cpp").write_text(STREAM_ID)
    flags = {"extra_musa_cflags": ["--offload-arch=mp_22"], "extra_ldflags": ["-lmusart"]}
    path = musa_extension.load("id", "id.cpp", ["-DOFFSET=100"], is_python_module=False, **flags)
    library = ctypes.CDLL(path)
    stream = torch.musa.Stream(1)
    with torch.musa.stream(stream):
        assert (library.StreamId(0), library.StreamId(1)) == (100, 100 + stream.stream_id)


def test_load_inline_builds_a_module():
    # In place of PyTorch's, which takes half a minute.
    Path("narrow/torch").mkdir(parents=True)
    Path("narrow/torch/extension.h").write_text("#include <pybind11/pybind11.h>")
    sources = ["#define OFFSET 7", STREAM_ID]
    module = musa_extension.load_inline(
        "inline_id",
        sources,
        functions={"StreamId": "Its stream."},
        extra_include_paths=["narrow"],
        with_pytorch_error_handling=False,
    )
    assert module.StreamId(1) == 7
    assert "Its stream." in module.StreamId.__doc__
    assert len(sources) == 2


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_the_cmake_project_builds():
    Path("id.cpp").write_text(STREAM_ID + "static_assert(sizeof NAME == 6 && BARE);")
    macros = [("OFFSET", 1), ("NAME", '"a b$c"'), ("BARE", None)]
    CMakeListsGenerator(["*.cpp"], [], [], macros, plugin_name="id").generate()
    for step in [["-B", "build"], ["--build", "build"]]:
        subprocess.run(["cmake", *step], check=True)
    assert b"StreamId" in Path("build/lib64/libid.a").read_bytes()


def test_the_generator_overwrites_only_its_own_file():
    for source in ["a.cpp", "b.cpp"]:
        CMakeListsGenerator([source], [], "libx.so").generate()
    assert "b.cpp" in Path("CMakeLists.txt").read_text()
    CMakeListsGenerator([], [], [], customized_cmake_lists="project(mine)").generate()
    with pytest.raises(FileExistsError, match="your own work"):
        CMakeListsGenerator(["a.cpp"], [], []).generate()
    assert Path("CMakeLists.txt").read_text() == "project(mine)"


def build_by_hand(sources):
    distribution = setuptools.Distribution({"ext_modules": [setuptools.Extension("x", sources)]})
    command = torch_musa.utils.BuildExtension(distribution)
    command.ensure_finalized()
    command.run()


@pytest.mark.parametrize("source", ["add.mu", "add.muh", "add.cu"])
@pytest.mark.parametrize(
    "build",
    [
        lambda sources: torch_musa.utils.MUSAExtension("x", sources),
        lambda sources: musa_extension.load("x", sources),
        lambda sources: CMakeListsGenerator(sources, [], []).generate(),
        build_by_hand,
    ],
)
def test_device_source_is_refused(build, source):
    with pytest.raises(NotImplementedError, match=f"{source} is device source.*{REFUSAL}"):
        build(["host.cpp", source])


@pytest.mark.parametrize(
    ("build", "arguments", "cause"),
    [
        ("load_inline", {"cpp_sources": "", "musa_sources": "void f();"}, "musa_sources"),
        ("load_inline", {"cpp_sources": ["", "__global__ void f();"]}, "cpp_sources:2"),
        ("MUSAExtension", {"sources": [], "dlink_libraries": ["x"]}, "dlink"),
        ("MUSAExtension", {"sources": [], "extra_compile_args": {"cxx": ["force_mcc"]}}, "force"),
    ],
)
def test_what_needs_the_devices_compiler_is_refused(build, arguments, cause):
    with pytest.raises(NotImplementedError, match=f"{cause}.*{REFUSAL}"):
        getattr(musa_extension, build)("x", **arguments)


def test_sycl_is_refused():
    with pytest.raises(RuntimeError, match="no SYCL"):
        musa_extension.load("x", [], with_sycl=True)
