"""NpuExtension, and through it the streams and guards that both vendors' headers share."""

import os
import sys
from pathlib import Path

import pytest
import torch
from support import held_stream, run_python

from torch_npu.utils.cpp_extension import NpuExtension

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension
from torch_npu.utils.cpp_extension import NpuExtension

setup(
    name="host",
    ext_modules=[NpuExtension("host", ["host.cpp"], libraries=["ascendcl"])],
    cmdclass={"build_ext": BuildExtension},
)
"""

SOURCE = """
#include <torch/library.h>

#include <numeric>
#include <unordered_set>

#include "acl/acl.h"
#include "torch_npu/csrc/core/npu/DeviceUtils.h"
#include "torch_npu/csrc/core/npu/NPUGuard.h"
#include "torch_npu/csrc/core/npu/NPUStream.h"

using namespace c10_npu;
using Numbers = std::vector<int64_t>;

double Total(const at::Tensor& x) {
  torch_npu::utils::torch_check_npu(x);
  const OptionalNPUGuard guard(x.device());
  getCurrentNPUStream().synchronize();
  return std::accumulate(x.data_ptr<float>(), x.data_ptr<float>() + x.numel(), 0.0);
}

Numbers Current() {
  const NPUStream stream = getCurrentNPUStream();
  const aclrtStream handle = stream;
  return {stream.device_index(), stream.id(), reinterpret_cast<int64_t>(handle), stream.query()};
}

int64_t Wait(int64_t handle) { return aclrtSynchronizeStream(reinterpret_cast<void*>(handle)); }

int64_t Enter(int64_t handle, int64_t device) {
  setCurrentNPUStream(getStreamFromExternal(reinterpret_cast<void*>(handle), device));
  return getCurrentNPUStream(device).id();
}

Numbers DevicesUnderGuards() {
  Numbers seen;
  {
    NPUGuard guard(1);
    seen.push_back(current_device());
  }
  seen.push_back(current_device());
  OptionalNPUGuard guard;
  seen.push_back(guard.current_device().has_value());
  guard.set_index(1);
  seen.insert(seen.end(), {current_device(), guard.original_device()->index()});
  guard.reset();
  seen.push_back(current_device());
  return seen;
}

void CheckStreamGuards() {
  const NPUStream first = getNPUStreamFromPool(0), second = getStreamFromPool(true, 1);
  TORCH_CHECK(std::unordered_set({first, second, first, getDefaultNPUStream()}).size() == 3);
  {
    const NPUStreamGuard guard(second);
    TORCH_CHECK(current_device() == 1 && getCurrentNPUStream() == guard.current_stream());
    TORCH_CHECK(guard.original_stream() == getDefaultNPUStream(0));
  }
  {
    const NPUMultiStreamGuard guard({first, second});
    TORCH_CHECK(getCurrentNPUStream() == first && getCurrentNPUStream(1) == second);
  }
  TORCH_CHECK(!OptionalNPUStreamGuard().current_stream());
  const OptionalNPUStreamGuard guard(first);
  TORCH_CHECK(*guard.current_stream() == first && getCurrentNPUStream() == first);
}

TORCH_LIBRARY(host, m) {
  m.def("total", Total).def("current", Current).def("wait", Wait).def("enter", Enter);
  m.def("devices_under_guards", DevicesUnderGuards).def("check_stream_guards", CheckStreamGuards);
  m.def("twice", [](const at::Tensor& x) { return x.add(x); });
}
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("an extension")
    (folder / "setup.py").write_text(SETUP)
    (folder / "host.cpp").write_text(SOURCE)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = run_python("setup.py", "build_ext", "--inplace", cwd=folder, PATH=path)
    assert result.returncode == 0, result.stdout + result.stderr
    torch.ops.load_library(*folder.glob("host*.so"))
    return torch.ops.host


def test_it_sees_the_current_stream_and_queues_ops_there(host):
    stream = torch.npu.Stream(1)
    with torch.npu.stream(stream):
        x = torch.ones(3).npu()
        with held_stream():
            y = host.twice(x)
            assert host.current() == [1, stream.stream_id, stream.npu_stream, False]
        assert y.tolist() == [2, 2, 2]


@pytest.mark.parametrize("device", ["npu:0", "npu:1"])
def test_it_reads_device_memory_after_a_wait(host, device):
    assert host.total(torch.ones(1 << 20, device=device) * 3) == 3 << 20
    with pytest.raises(RuntimeError, match="Expected a device of type npu, but got cpu"):
        host.total(torch.ones(1))


def test_a_handle_leads_back_to_its_stream(host):
    stream = torch.npu.Stream(1)
    with torch.npu.stream(stream):
        torch.ones(1 << 22, device="npu").sin_()
    assert host.wait(stream.npu_stream) == 0
    assert stream.query()
    assert host.enter(stream.npu_stream, 1) == stream.stream_id
    assert torch.npu.current_stream(1) == stream
    assert host.enter(0, 1) == torch.npu.default_stream(1).stream_id
    with pytest.raises(RuntimeError, match="is not on npu:0"):
        host.enter(stream.npu_stream, 0)
    with pytest.raises(RuntimeError, match="0x8 is not the address of a stream"):
        host.wait(8)


def test_guards_restore_what_they_found(host):
    assert host.devices_under_guards() == [1, 0, False, 1, 0, 0]
    host.check_stream_guards()
    assert torch.npu.current_stream() == torch.npu.default_stream(0)
    assert torch.npu.current_stream(1) == torch.npu.default_stream(1)


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("add.asc", "", "add.asc is device source"),
        ("add.cpp", '#include "kernel_operator.h"', r"add.cpp:3 has device code \(kernel_op"),
        ("add.cpp", 'extern "C" __global__ __aicore__ void Add();', "add.cpp:3 has device"),
        ("add.cpp", "void Add() { EXEC_NPU_CMD(aclnnAdd, x, y); }", "EXEC_NPU_CMD"),
        ("add.cpp", "#if A\n#endif\nvoid Add() { Kernel<<<8, 0, s>>>(x); }", "add.cpp:5 .*<<<"),
    ],
)
def test_device_code_is_refused_and_plugins_are_named(tmp_path, name, line, message):
    (tmp_path / name).write_bytes(f"/* 加法\r\n*/\r\n{line}\r\n".encode("gbk"))
    with pytest.raises(NotImplementedError, match=f"{message}.*cardless new-op.*docs/plugins.md"):
        NpuExtension("add", [str(tmp_path / name)])


def test_words_that_are_not_compiled_are_no_device_code(tmp_path):
    source = tmp_path / "add.cpp"
    source.write_text("""
        // Once EXEC_NPU_CMD.
        const char quote = '"', *text = "<<<", *raw = R"x(
            __global__)x";
        #ifdef __CCE__
        __aicore__ void Add();
        #endif""")
    folders = ["mine"]
    extension = NpuExtension("add", [str(source), "generated.cpp"], include_dirs=folders)
    assert "mine" in extension.include_dirs
    assert folders == ["mine"]
