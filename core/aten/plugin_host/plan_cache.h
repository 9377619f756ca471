// A plan sees only its arguments' metadata and numbers, so equal calls make
// equal plans. A thread therefore records the plan of a call that it meets a
// second time, and from then on replays it: it allocates the same sizes, and
// queues the same launches on the new addresses. That skips the plugin, the
// views, TensorIterator and the choice of kernels, which are most of the cost
// of a small call.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_PLAN_CACHE_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_PLAN_CACHE_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "sim/allocator.h"
#include "sim/launch.h"

namespace cardless::aten {

using Results = absl::InlinedVector<c10::IValue, 3>;

// Everything about a call that its plan may depend on.
class CallKey {
 public:
  // A tensor argument on the device.
  struct Source {
    const at::Tensor* tensor;
    sim::AllocationId allocation;  // It is kHostMemory for an empty storage.
    std::byte* data;               // The tensor's first element.
    int64_t bytes;                 // From there to the end of the storage.
  };

  // Fills in a new key. `code` identifies the overload and the plugin that
  // serves it.
  void Describe(const void* code, c10::ArrayRef<c10::IValue> arguments,
                c10::Device device);

  // It is false if an argument has no key, as a generator or a host tensor, or
  // if there are too many.
  bool is_valid() const { return is_valid_; }
  uint64_t hash() const { return hash_; }
  std::span<const int64_t> words() const {
    return {words_.data(), word_count_};
  }
  std::span<const Source> sources() const {
    return {sources_.data(), source_count_};
  }
  c10::Device device() const { return device_; }

 private:
  void Append(int64_t word);
  void Add(const c10::IValue& value);
  void Add(const at::Tensor& tensor);
  void AddAliasing(const at::Tensor& tensor);

  c10::Device device_ = c10::kMeta;
  bool is_valid_ = false;
  uint64_t hash_ = 0;
  size_t word_count_ = 0;
  size_t source_count_ = 0;
  std::array<int64_t, 1024> words_;
  std::array<Source, 80> sources_;
};

// What one run of a plan did.
struct PlanLog {
  // It is false once the plan has done something other than allocate and queue
  // launches, such as wait or call another operator.
  bool is_replayable = true;
  std::vector<c10::Storage> allocations;
  std::vector<sim::Launch> launches;
};

class CachedPlan {
 public:
  // Returns null if the plan cannot be replayed.
  static std::shared_ptr<const CachedPlan> From(const CallKey& key, PlanLog log,
                                                const Results& results);

  // Returns whether this is the plan of that call. It is not if a storage is
  // too small, since the plan itself has to raise that error.
  bool Serves(const CallKey& key) const;
  // Allocates on the current device, which has to be the call's.
  Results Replay(const CallKey& key) const;

  bool runs_generated_code() const { return runs_generated_code_; }
  size_t launch_count() const { return launches_.size(); }

 private:
  // A place in memory. The bases are the call's sources, and then the plan's
  // allocations.
  struct Address {
    size_t base;
    int64_t offset;  // In bytes.
  };
  struct Relocation {
    size_t operand;
    Address address;
  };
  struct Step {
    sim::Launch launch;
    absl::InlinedVector<Relocation, 4> relocations;
  };
  struct Result {
    std::optional<Address> address;  // It is absent for an undefined tensor.
    caffe2::TypeMeta dtype;
    at::DimVector sizes;
    at::DimVector strides;
  };

  bool AddLaunch(sim::Launch launch, std::span<const CallKey::Source> bases);
  bool AddResult(const c10::IValue& result, const CallKey& key,
                 const PlanLog& log);

  std::vector<int64_t> words_;
  // For each source, the bytes of its storage that it and the launches reach.
  std::vector<int64_t> reaches_;
  std::vector<size_t> allocations_;  // Their sizes in bytes.
  std::vector<Step> launches_;
  std::vector<Result> results_;
  bool runs_generated_code_ = false;
};

// What this thread knows about a call.
struct PlanLookup {
  std::shared_ptr<const CachedPlan> plan;
  // Whether the caller should log the plan, and pass it to RememberPlan().
  bool is_wanted = false;
};

// Counts the plans that FindPlan() has found for this thread.
int64_t ReplayedPlans();

PlanLookup FindPlan(const CallKey& key);
// A null plan says that the call is not worth logging again.
void RememberPlan(const CallKey& key, std::shared_ptr<const CachedPlan> plan);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_PLAN_CACHE_H_
