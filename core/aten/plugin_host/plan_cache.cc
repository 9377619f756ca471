#include "core/aten/plugin_host/plan_cache.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/DefaultDtype.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/aten/device/generator.h"
#include "core/aten/device/queue.h"
#include "core/launch/footprint.h"

namespace cardless::aten {
namespace {

// A thread forgets all its calls once it has noted this many, or once their
// plans have this many launches. They then take about 10 MiB.
constexpr size_t kMostNotedCalls = 1 << 15;
constexpr size_t kMostCachedLaunches = 1 << 13;

// These tell the kinds of arguments apart in a key.
enum KeyTag : int8_t {
  kNoneTag,
  kIntTag,
  kDoubleTag,
  kBoolTag,
  kStringTag,
  kListTag
};

struct PlanCache {
  struct Entry {
    std::shared_ptr<const CachedPlan> plan;
    bool was_logged = false;
  };

  absl::flat_hash_map<uint64_t, Entry> calls;
  size_t launches = 0;
  int64_t hits = 0;
};

PlanCache& ThreadsPlans() {
  thread_local PlanCache cache;
  return cache;
}

CallKey::Source SourceOf(const c10::DataPtr& data, size_t bytes,
                         int64_t offset) {
  const sim::Block* block = BlockOf(data);
  if (block == nullptr) return {};
  return {nullptr, block->id(), block->data() + offset,
          static_cast<int64_t>(bytes) - offset};
}

}  // namespace

void CallKey::Describe(const void* code, c10::ArrayRef<c10::IValue> arguments,
                       c10::Device device) {
  device_ = device;
  is_valid_ = true;
  Append(reinterpret_cast<intptr_t>(code));
  Append(device.index() | static_cast<int64_t>(Runtime().compile_mode()) << 8 |
         static_cast<int64_t>(c10::get_default_dtype_as_scalartype()) << 16);
  for (const c10::IValue& argument : arguments) Add(argument);
}

void CallKey::Append(int64_t word) {
  if (word_count_ == words_.size()) return void(is_valid_ = false);
  words_[word_count_++] = word;
  hash_ = (std::rotl(hash_, 29) + word) * 0x9E3779B97F4A7C15;
}

void CallKey::Add(const c10::IValue& value) {
  const auto append = [&](KeyTag tag, int64_t word) {
    Append(tag);
    Append(word);
  };
  if (value.isTensor()) return Add(value.toTensor());
  if (value.isInt()) return append(kIntTag, value.toInt());
  if (value.isDouble())
    return append(kDoubleTag, std::bit_cast<int64_t>(value.toDouble()));
  if (value.isBool()) return append(kBoolTag, value.toBool() ? 1 : 0);
  if (value.isNone() || value.isDevice()) return Append(kNoneTag);
  if (value.isString()) {
    append(kStringTag, std::ssize(value.toStringRef()));
    for (const char letter : value.toStringRef()) Append(letter);
  } else if (value.isList()) {
    append(kListTag, std::ssize(value.toListRef()));
    for (const c10::IValue& item : value.toListRef()) {
      if (is_valid_) Add(item);
    }
  } else {
    is_valid_ = false;
  }
}

void CallKey::Add(const at::Tensor& tensor) {
  if (!tensor.defined()) return Append(kNoneTag);
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (!impl.has_storage() || impl.is_neg() || impl.is_conj())
    return void(is_valid_ = false);
  const bool is_on_host = impl.is_cpu();
  // The sign sets this word apart from the tags.
  Append(~(static_cast<int64_t>(tensor.scalar_type()) | impl.dim() << 8 |
           int64_t{is_on_host} << 24 |
           int64_t{impl.is_wrapped_number()} << 25));
  if (is_on_host) {
    int64_t bits = 0;
    is_valid_ &= impl.dim() == 0 && impl.itemsize() <= sizeof bits;
    if (is_valid_) std::memcpy(&bits, tensor.const_data_ptr(), impl.itemsize());
    return Append(bits);
  }
  for (const int64_t size : impl.sizes()) Append(size);
  for (const int64_t stride : impl.strides()) Append(stride);
  AddAliasing(tensor);

  const c10::Storage& storage = impl.unsafe_storage();
  Source source =
      SourceOf(storage.data_ptr(), storage.nbytes(),
               impl.storage_offset() * static_cast<int64_t>(impl.itemsize()));
  source.tensor = &tensor;
  // Memory that is not the allocator's might be another argument's too.
  is_valid_ &= source_count_ < sources_.size() &&
               (source.allocation != sim::kHostMemory || impl.numel() == 0);
  if (is_valid_) sources_[source_count_++] = source;
}

// A plan refuses some overlaps, and works in place on others.
void CallKey::AddAliasing(const at::Tensor& tensor) {
  const auto offset = [](const at::Tensor& view) {
    return view.storage_offset() * view.element_size();
  };
  for (int64_t index = 0; const Source& source : sources()) {
    const at::Tensor& earlier = *source.tensor;
    ++index;
    if (!earlier.is_alias_of(tensor)) continue;
    Append(earlier.is_same(tensor) ? index : -index);
    Append(offset(tensor) - offset(earlier));
  }
  Append(0);
}

std::shared_ptr<const CachedPlan> CachedPlan::From(const CallKey& key,
                                                   PlanLog log,
                                                   const Results& results) {
  if (!log.is_replayable) return nullptr;
  auto plan = std::make_shared<CachedPlan>();
  plan->words_.assign(key.words().begin(), key.words().end());
  std::vector<CallKey::Source> bases(key.sources().begin(),
                                     key.sources().end());
  for (const CallKey::Source& source : bases) {
    const at::Tensor& tensor = *source.tensor;
    plan->reaches_.push_back(
        static_cast<int64_t>(at::detail::computeStorageNbytes(
            tensor.sizes(), tensor.strides(), tensor.itemsize())));
  }
  for (const c10::Storage& storage : log.allocations) {
    bases.push_back(SourceOf(storage.data_ptr(), storage.nbytes(), 0));
    plan->allocations_.push_back(storage.nbytes());
  }
  for (sim::Launch& launch : log.launches) {
    if (!plan->AddLaunch(std::move(launch), bases)) return nullptr;
  }
  for (const c10::IValue& result : results) {
    if (!plan->AddResult(result, key, log)) return nullptr;
  }
  return plan;
}

bool CachedPlan::AddLaunch(sim::Launch launch,
                           std::span<const CallKey::Source> bases) {
  // Whether such a launch is possible depends on its address.
  if (launch.takes_no_pages) return false;
  runs_generated_code_ |= launch.kernel->generated();
  Step& step = launches_.emplace_back(Step{std::move(launch)});
  for (size_t i = 0; i < step.launch.operands.size(); ++i) {
    const sim::Operand& operand = step.launch.operands[i];
    if (launch::IsCaptured(operand)) continue;
    const auto base = std::ranges::find(bases, operand.allocation,
                                        &CallKey::Source::allocation);
    if (base == bases.end() || operand.allocation == sim::kHostMemory ||
        operand.data == nullptr)
      return false;
    const Address address = {static_cast<size_t>(base - bases.begin()),
                             operand.data - base->data};
    step.relocations.push_back({i, address});
    if (address.base < reaches_.size()) {
      reaches_[address.base] =
          std::max(reaches_[address.base],
                   address.offset + launch::Footprint(operand).bytes());
    }
  }
  return true;
}

bool CachedPlan::AddResult(const c10::IValue& result, const CallKey& key,
                           const PlanLog& log) {
  if (!result.isTensor()) return false;
  const at::Tensor& tensor = result.toTensor();
  Result& added = results_.emplace_back();
  if (!tensor.defined()) return true;
  for (size_t i = 0; i < reaches_.size(); ++i) {
    if (!key.sources()[i].tensor->is_same(tensor)) continue;
    added.address = {i, 0};
    return true;
  }
  for (size_t i = 0; i < log.allocations.size(); ++i) {
    if (!log.allocations[i].is_alias_of(tensor.storage())) continue;
    added = {Address{reaches_.size() + i,
                     tensor.storage_offset() * tensor.element_size()},
             tensor.dtype(), at::DimVector(tensor.sizes()),
             at::DimVector(tensor.strides())};
    return true;
  }
  return false;
}

bool CachedPlan::Serves(const CallKey& key) const {
  return std::ranges::equal(words_, key.words()) &&
         std::ranges::equal(reaches_, key.sources(), std::less_equal(), {},
                            &CallKey::Source::bytes);
}

Results CachedPlan::Replay(const CallKey& key) const {
  const std::span sources = key.sources();
  c10::Allocator& allocator = DeviceAllocator();
  // Only a result needs a storage and a tensor around its memory.
  struct Memory {
    c10::DataPtr data;
    const sim::Block* block;
    const c10::Storage* storage = nullptr;
  };
  absl::InlinedVector<Memory, 8> allocated;
  for (const size_t bytes : allocations_) {
    c10::DataPtr data = allocator.allocate(bytes);
    const sim::Block* block = BlockOf(data);
    allocated.push_back({std::move(data), block});
  }

  Results results;
  for (const auto& [address, dtype, sizes, strides] : results_) {
    if (!address || address->base < sources.size()) {
      results.emplace_back(address ? *sources[address->base].tensor
                                   : at::Tensor());
      continue;
    }
    const size_t index = address->base - sources.size();
    Memory& memory = allocated[index];
    auto tensor = c10::make_intrusive<c10::TensorImpl>(
        memory.storage != nullptr
            ? c10::Storage(*memory.storage)
            : c10::Storage(c10::Storage::use_byte_size_t(), allocations_[index],
                           std::move(memory.data), &allocator,
                           /*resizable=*/true),
        c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), dtype);
    tensor->set_sizes_and_strides(
        at::IntArrayRef(sizes), at::IntArrayRef(strides),
        address->offset / static_cast<int64_t>(dtype.itemsize()));
    memory.storage = &tensor->unsafe_storage();
    results.emplace_back(at::Tensor(std::move(tensor)));
  }

  sim::Stream& stream = CurrentStream(key.device().index());
  for (const Step& step : launches_) {
    sim::Launch launch = step.launch;
    for (const auto& [index, address] : step.relocations) {
      sim::Operand& operand = launch.operands[index];
      if (address.base < sources.size()) {
        operand.allocation = sources[address.base].allocation;
        operand.data = sources[address.base].data + address.offset;
      } else {
        const sim::Block& block =
            *allocated[address.base - sources.size()].block;
        operand.allocation = block.id();
        operand.data = block.data() + address.offset;
      }
    }
    if (launch.philox) launch.philox = ReserveRandom({}, key.device().index());
    Submit(stream, std::move(launch));
  }
  return results;
}

int64_t ReplayedPlans() { return ThreadsPlans().hits; }

PlanLookup FindPlan(const CallKey& key) {
  if (!key.is_valid()) return {};
  PlanCache& cache = ThreadsPlans();
  if (cache.calls.size() >= kMostNotedCalls ||
      cache.launches >= kMostCachedLaunches)
    cache = {.hits = cache.hits};
  const auto [found, is_new] = cache.calls.try_emplace(key.hash());
  const auto& [plan, was_logged] = found->second;
  if (plan != nullptr && plan->Serves(key)) {
    ++cache.hits;
    return {plan};
  }
  return {.is_wanted = !is_new && !was_logged};
}

void RememberPlan(const CallKey& key, std::shared_ptr<const CachedPlan> plan) {
  PlanCache& cache = ThreadsPlans();
  if (plan != nullptr) cache.launches += 1 + plan->launch_count();
  cache.calls[key.hash()] = {std::move(plan), /*was_logged=*/true};
}

}  // namespace cardless::aten
