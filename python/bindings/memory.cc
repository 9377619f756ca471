// Binds the allocators. Old releases of torch.accelerator reach no part of
// them.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/memory_stat.h"
#include "core/aten/device/pinned_memory.h"
#include "core/aten/device/raw_pointers.h"
#include "core/aten/device/shared_memory.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using py::literals::operator""_a;

sim::Allocator& AllocatorOf(c10::DeviceIndex device) {
  return aten::SimDevice(device).allocator();
}

sim::Stack PythonStack() {
  auto frames = std::make_shared<std::vector<sim::Frame>>();
  if (Py_IsInitialized() == 0) return frames;
  const py::gil_scoped_acquire gil;
  // A tensor may be freed while an exception unwinds.
  const py::error_scope pending_error;
  auto frame = py::reinterpret_borrow<py::object>(
      reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; frame && !frame.is_none(); frame = frame.attr("f_back")) {
    const py::object code = frame.attr("f_code");
    frames->push_back(
        {py::bytes(code.attr("co_filename").attr("encode")("utf-8", "replace")),
         PyFrame_GetLineNumber(reinterpret_cast<PyFrameObject*>(frame.ptr())),
         py::str(code.attr("co_name"))});
  }
  return frames;
}

py::list Frames(const sim::Stack& stack) {
  py::list frames;
  if (stack == nullptr) return frames;
  for (const sim::Frame& frame : *stack) {
    frames.append(py::dict("filename"_a = frame.file, "line"_a = frame.line,
                           "name"_a = frame.function));
  }
  return frames;
}

uintptr_t Address(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

// These two are in the format of PyTorch's memory viewer.
py::list Segments(c10::DeviceIndex device) {
  constexpr const char* kStates[] = {"active_allocated", "active_pending_free",
                                     "inactive"};
  py::list segments;
  for (const sim::SegmentReport& segment : AllocatorOf(device).Segments()) {
    py::list blocks;
    int64_t sizes[3] = {};
    int64_t requested = 0;
    for (const sim::SegmentReport::Block& block : segment.blocks) {
      const auto state = static_cast<size_t>(block.state);
      sizes[state] += block.size;
      requested += block.requested;
      blocks.append(py::dict(
          "address"_a = Address(block.address), "size"_a = block.size,
          "requested_size"_a = block.requested, "state"_a = kStates[state],
          "frames"_a = Frames(block.stack)));
    }
    segments.append(py::dict(
        "device"_a = int{device},
        "address"_a = Address(segment.blocks.front().address),
        "total_size"_a = sizes[0] + sizes[1] + sizes[2],
        "allocated_size"_a = sizes[0], "active_size"_a = sizes[0] + sizes[1],
        "requested_size"_a = requested, "stream"_a = segment.stream,
        "segment_type"_a = segment.is_small ? "small" : "large",
        "segment_pool_id"_a = py::make_tuple(0, segment.pool),
        "is_expandable"_a = segment.is_expandable, "frames"_a = py::list(),
        "blocks"_a = blocks));
  }
  return segments;
}

py::list History(c10::DeviceIndex device) {
  py::list events;
  for (const sim::MemoryEvent& event : AllocatorOf(device).History()) {
    py::dict entry("action"_a = event.action, "size"_a = event.size,
                   "stream"_a = event.stream,
                   "time_us"_a = event.time.time_since_epoch() /
                                 std::chrono::microseconds(1),
                   "frames"_a = Frames(event.stack));
    if (event.address != nullptr) entry["addr"] = Address(event.address);
    events.append(entry);
  }
  return events;
}

// NOLINTBEGIN(performance-no-int-to-ptr): ctypes gives addresses as integers.
sim::Pool MakePool(int64_t id, uintptr_t allocate, uintptr_t free) {
  return {id, reinterpret_cast<decltype(sim::Pool::allocate)>(allocate),
          reinterpret_cast<decltype(sim::Pool::free)>(free)};
}
// NOLINTEND(performance-no-int-to-ptr)

void BindOptions(py::module_& module) {
  module.def("configure_allocator",
             [](c10::DeviceIndex device, const std::string& text) {
               sim::Allocator& allocator = AllocatorOf(device);
               allocator.SetOptions(aten::Check(
                   sim::AllocatorOptions::Parse(text, allocator.options())));
             });
  module.def("memory_fraction", [](c10::DeviceIndex device) {
    return AllocatorOf(device).options().fraction;
  });
  module.def("set_memory_fraction",
             [](c10::DeviceIndex device, double fraction) {
               sim::AllocatorOptions options = AllocatorOf(device).options();
               options.fraction = fraction;
               AllocatorOf(device).SetOptions(options);
             });

  py::class_<sim::Pool>(module, "Pool").def(py::init(&MakePool));
  module.def("exchange_pool", aten::ExchangePool);
  module.def("replace_allocator", aten::ReplaceAllocator);
  module.def("retain_pool",
             [](c10::DeviceIndex device, int64_t pool, bool retained) {
               AllocatorOf(device).RetainPool(pool, retained);
             });
  module.def("empty_pool", [](c10::DeviceIndex device, int64_t pool) {
    AllocatorOf(device).EmptyCache(pool);
  });
  module.def("erase_stream", [](const at::Tensor& tensor, c10::Stream stream) {
    if (sim::Block* block = aten::BlockOf(tensor.storage().data_ptr()))
      block->allocator().ForgetUse(block, aten::SimStream(stream));
  });
}

py::dict StatDict(const c10::CachingAllocator::Stat& stat) {
  return py::dict("current"_a = stat.current, "peak"_a = stat.peak,
                  "allocated"_a = stat.allocated, "freed"_a = stat.freed);
}

py::dict DeviceStats(c10::DeviceIndex device) {
  const auto by_pool = [](const c10::CachingAllocator::StatArray& stats) {
    const auto& [all, small, large] = stats;
    return py::dict("all"_a = StatDict(all), "small_pool"_a = StatDict(small),
                    "large_pool"_a = StatDict(large));
  };
  const auto stats = aten::DeviceAllocator().getDeviceStats(device);
  return py::dict(
      "num_alloc_retries"_a = stats.num_alloc_retries,
      "num_ooms"_a = stats.num_ooms, "max_split_size"_a = stats.max_split_size,
      "num_sync_all_streams"_a = stats.num_sync_all_streams,
      "num_device_alloc"_a = stats.num_device_alloc,
      "num_device_free"_a = stats.num_device_free,
      "allocated_bytes"_a = by_pool(stats.allocated_bytes),
      "reserved_bytes"_a = by_pool(stats.reserved_bytes),
      "active_bytes"_a = by_pool(stats.active_bytes),
      "requested_bytes"_a = by_pool(stats.requested_bytes),
      "allocation"_a = by_pool(stats.allocation),
      "segment"_a = by_pool(stats.segment), "active"_a = by_pool(stats.active),
      "inactive_split"_a = by_pool(stats.inactive_split),
      "inactive_split_bytes"_a = by_pool(stats.inactive_split_bytes),
      "oversize_allocations"_a = StatDict(stats.oversize_allocations),
      "oversize_segments"_a = StatDict(stats.oversize_segments));
}

void BindStats(py::module_& module) {
  module.def("memory_stats", DeviceStats);
  module.def("reset_peak_memory_stats", [](c10::DeviceIndex device) {
    aten::DeviceAllocator().resetPeakStats(device);
  });
  module.def("reset_accumulated_memory_stats", [](c10::DeviceIndex device) {
    aten::DeviceAllocator().resetAccumulatedStats(device);
  });
  module.def("memory_info", [](c10::DeviceIndex device) {
    return aten::DeviceAllocator().getMemoryInfo(device);
  });
  module.def("pinned_stats", [](bool reset_peaks, bool reset_totals) {
    const aten::PinnedStats stats =
        aten::ReadPinnedStats(reset_peaks, reset_totals);
    const auto blocks = aten::ToStat(stats.blocks);
    const auto bytes = aten::ToStat(stats.bytes);
    return py::dict("allocations"_a = StatDict(blocks),
                    "allocated_bytes"_a = StatDict(bytes),
                    "active_requests"_a = StatDict(blocks),
                    "active_bytes"_a = StatDict(bytes));
  });
}

}  // namespace

void BindMemory(py::module_& module) {
  BindOptions(module);
  BindStats(module);
  module.def("empty_cache", [] { aten::DeviceAllocator().emptyCache({}); });
  module.def("swap_memory", [](const at::Storage& a, const at::Storage& b) {
    TORCH_CHECK(a.nbytes() == b.nbytes(), "The storages differ in size.");
    a.set_data_ptr_noswap(b.set_data_ptr(a.set_data_ptr({})));
    // Resizing either would now replace memory that is not its own.
    for (const at::Storage* each : {&a, &b})
      each->unsafeGetStorageImpl()->set_resizable(false);
  });
  module.def("note_raw_pointer", [](const at::Storage& storage) {
    aten::NoteRawPointer(*storage.unsafeGetStorageImpl());
  });
  module.def("segments", Segments);
  module.def("history", History);
  module.def("keep_history", [](c10::DeviceIndex device, size_t length) {
    AllocatorOf(device).KeepHistory(length);
  });
  module.def("capture_stacks", [](bool on_allocation, bool on_free) {
    aten::SetStackSources(on_allocation ? PythonStack : nullptr,
                          on_free ? PythonStack : nullptr);
  });

  module.def("watch_out_of_memory", [](py::function observe) {
    static py::handle observer;  // The reference is never released.
    observer = observe.release();
    aten::SetOutOfMemoryObserver([](c10::DeviceIndex device, int64_t bytes) {
      if (Py_IsInitialized() == 0) return;
      const py::gil_scoped_acquire gil;
      observer(int{device}, bytes);
    });
  });

  module.def("share", aten::Share);
  module.def("collect_lent_blocks", aten::CollectLentBlocks);
  module.def("open_shared", aten::OpenShared);
}

}  // namespace cardless::python
