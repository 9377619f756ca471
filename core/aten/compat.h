// Every difference between the supported releases of PyTorch that C++ has to
// know. No other file may test TORCH_VERSION: give the difference a function or
// a type here, and use that.
//
// Where an old release lacks an interface, a stand-in with the same members
// takes its place. PyTorch never calls a stand-in, but cardless's bindings may.

#ifndef CARDLESS_CORE_ATEN_COMPAT_H_
#define CARDLESS_CORE_ATEN_COMPAT_H_

#include <torch/csrc/api/include/torch/version.h>

#define CARDLESS_TORCH_SINCE(minor) \
  (TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= (minor))

#include <ATen/Context.h>
#include <ATen/TensorIterator.h>
// Include this header nowhere else: that of 2.7 has no include guard.
#include <ATen/core/CachingHostAllocator.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StorageImpl.h>
#include <c10/util/ThreadLocalDebugInfo.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/function.h>
#include <torch/library.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Work.hpp>
#include <utility>

#include "core/aten/include/cardless/card.h"

#if CARDLESS_TORCH_SINCE(12)
#include <ATen/core/GraphImplInterface.h>
#endif

// Only the target that depends on Kineto's headers defines USE_KINETO.
#ifdef USE_KINETO
#include <libkineto.h>
#if CARDLESS_TORCH_SINCE(12)
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>
#endif
#endif

static_assert(CARDLESS_TORCH_SINCE(7), "cardless needs PyTorch 2.7 or later.");

namespace cardless::aten::compat {

using extension::kDeviceType;

// Device memory.

#if CARDLESS_TORCH_SINCE(9)
using PoolId = c10::MempoolId_t;
#else
using PoolId = std::pair<uint64_t, uint64_t>;
#endif

#if CARDLESS_TORCH_SINCE(10)
using DeviceAllocator = c10::DeviceAllocator;
#elif CARDLESS_TORCH_SINCE(9)
struct DeviceAllocator : c10::DeviceAllocator {
  virtual std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex) = 0;
};
#else
struct DeviceAllocator : c10::Allocator {
  virtual bool initialized() = 0;
  virtual void emptyCache(PoolId) = 0;
  virtual void recordStream(const c10::DataPtr&, c10::Stream) = 0;
  virtual c10::CachingDeviceAllocator::DeviceStats getDeviceStats(
      c10::DeviceIndex) = 0;
  virtual void resetAccumulatedStats(c10::DeviceIndex) = 0;
  virtual void resetPeakStats(c10::DeviceIndex) = 0;
  virtual std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex) = 0;
};
#endif

// Has PyTorch call `hook` once, before it next hands out a mutable pointer into
// `storage`. A storage that has such a hook already keeps it. Not thread-safe.
// Older releases have no such hook, so there Python reports its own requests.
inline void HookNextPointerRequest(
    [[maybe_unused]] c10::StorageImpl& storage,
    [[maybe_unused]] void (*hook)(c10::StorageImpl*)) {
#if CARDLESS_TORCH_SINCE(13)
  if (!storage.has_materializer()) storage.set_materializer(hook);
#endif
}

// Pinned memory.

#if CARDLESS_TORCH_SINCE(8)
using HostAllocator = at::HostAllocator;

inline void RegisterHostAllocator(HostAllocator& allocator) {
  at::setHostAllocator(kDeviceType, &allocator);
}
#else
struct HostAllocator : c10::Allocator {
  virtual bool record_event(void*, void*, c10::Stream) = 0;
  virtual void empty_cache() = 0;
  virtual at::HostStats get_stats() = 0;
  virtual void reset_accumulated_stats() = 0;
  virtual void reset_peak_stats() = 0;
};

// PyTorch finds the allocator through the device's hooks.
inline void RegisterHostAllocator(HostAllocator&) {}
#endif

// Gives the statistics of an allocator that keeps no cache.
inline at::HostStats UncachedHostStats(
    const c10::CachingAllocator::Stat& count,
    const c10::CachingAllocator::Stat& bytes) {
  at::HostStats stats;
#if CARDLESS_TORCH_SINCE(10)
  stats.active_requests = stats.allocations = count;
  stats.active_bytes = stats.allocated_bytes = bytes;
#else
  stats.allocation = stats.segment = count;
  stats.allocated_bytes = stats.reserved_bytes = bytes;
#endif
  stats.num_host_alloc = count.allocated;
  stats.num_host_free = count.freed;
  return stats;
}

// Streams and threads.

struct DeviceGuardImpl : extension::CardInterface {
#if CARDLESS_TORCH_SINCE(11)
  void* getStreamNativeHandle(c10::Stream stream) const final {
    return StreamHandle(stream);
  }
#endif
#if !CARDLESS_TORCH_SINCE(12)
  virtual bool isStreamCapturing(const c10::Stream&) const = 0;
#endif
};

// The key of cardless's own entry among a thread's debug infos.
#if CARDLESS_TORCH_SINCE(13)
inline constexpr std::string_view kDebugInfoName = "CARDLESS_CALLER";
inline constexpr c10::DebugInfoKind kDebugInfoKind(&kDebugInfoName);
#else
// The enumeration has the type of a byte, and PyTorch uses only its first few.
inline constexpr auto kDebugInfoKind = static_cast<c10::DebugInfoKind>(0xCA);
#endif

// Operators and autograd.

// Gives operators with no autograd kernel the treatment that they have on the
// CPU. Old releases leave that to the device.
inline void EnsureAutogradFallback() {
  constexpr c10::DispatchKey kKey = c10::DispatchKey::AutogradPrivateUse1;
  if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kKey))
    return;
  (new torch::Library(torch::Library::IMPL, "_", kKey, __FILE__, __LINE__))
      ->fallback(torch::autograd::basicAutogradNotImplementedFallback());
}

#if CARDLESS_TORCH_SINCE(13)
using TensorIterator = at::TensorIteratorBase;
#else
// Hides the names of dimensions, which the device's tensors never have.
struct TensorIterator : at::TensorIteratorBase {
  virtual void set_output_raw_strided(int64_t, at::IntArrayRef, at::IntArrayRef,
                                      at::TensorOptions) = 0;
  void set_output_raw_strided(int64_t index, at::IntArrayRef sizes,
                              at::IntArrayRef strides,
                              at::TensorOptions options,
                              at::DimnameList) final {
    set_output_raw_strided(index, sizes, strides, options);
  }
};
#endif

#if CARDLESS_TORCH_SINCE(13)
template <typename Node>
using NodePointer = c10::intrusive_ptr<Node>;

template <typename Node>
NodePointer<Node> MakeNode(auto&&... arguments) {
  return c10::make_intrusive<Node>(arguments...);
}
#else
template <typename Node>
using NodePointer = std::shared_ptr<Node>;

// PyTorch's deleter frees a long chain of nodes without recursion.
template <typename Node>
NodePointer<Node> MakeNode(auto&&... arguments) {
  return {new Node(arguments...), torch::autograd::deleteNode};
}
#endif

// Whether sdpa_kernel() has left on the attention kernel of out-of-tree
// devices. Before it could name that one, it left it on whatever was chosen.
inline bool IsOverrideableAttentionChosen() {
  return CARDLESS_TORCH_SINCE(9) &&
         at::globalContext().userEnabledOverrideableSDP();
}

// Collectives.

#if CARDLESS_TORCH_SINCE(9)
using Backend = c10d::Backend;
using Work = c10d::Work;
#else
struct Backend : c10d::Backend {
  using c10d::Backend::Backend;
  virtual void setTimeout(std::chrono::milliseconds) = 0;
};
struct Work : c10d::Work {
  using c10d::Work::Work;
  virtual void blockCurrentStream() = 0;
};
#endif

// The graphs behind torch.accelerator.Graph.

#if CARDLESS_TORCH_SINCE(12)
using Graph = at::GraphImplInterface;
using GraphCaptureMode = at::GraphCaptureMode;

inline void RegisterGraph(std::function<std::unique_ptr<Graph>()> make) {
  at::GraphImplRegistry()->Register(
      c10::DeviceTypeName(kDeviceType, /*lower_case=*/false),
      [make = std::move(make)](const at::GraphImplArgs&) { return make(); });
}
#else
enum class GraphCaptureMode : int8_t { ThreadLocal, Relaxed };

struct Graph {
  virtual ~Graph() = default;
  virtual void capture_begin(PoolId, GraphCaptureMode) = 0;
  virtual void capture_end() = 0;
  virtual void instantiate() = 0;
  virtual void replay() = 0;
  virtual void reset() = 0;
  virtual PoolId pool() const = 0;
  virtual void enable_debug_mode() = 0;
  virtual void debug_dump(const std::string&) = 0;
};

// These releases have no torch.accelerator.Graph.
inline void RegisterGraph(std::function<std::unique_ptr<Graph>()>) {}
#endif

// The profiler.

#ifdef USE_KINETO
template <typename Profiler>
void RegisterProfiler() {
#if CARDLESS_TORCH_SINCE(12)
  torch::profiler::impl::RegisterPrivateUse1Profiler<Profiler>();
#else
  libkineto::api().registerProfilerFactory(
      [] { return std::make_unique<Profiler>(); });
#endif
}
#endif

}  // namespace cardless::aten::compat

#undef CARDLESS_TORCH_SINCE

#endif  // CARDLESS_CORE_ATEN_COMPAT_H_
