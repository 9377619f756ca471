#include "core/tools/sanitizer/pinned_watch.h"

#include <pthread.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <optional>
#include <span>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/footprint.h"
#include "core/tools/hazards.h"
#include "sim/bytes.h"

namespace cardless::tools::sanitizer {
namespace {

// A sound access to a guarded page takes two signals, so after this many the
// block's pending copies are no longer watched.
constexpr int kMostSoundAccesses = 1 << 14;
// The guards then take at most a quarter of Linux's default of 65,530 mappings.
constexpr int64_t kMostGuards = 8192;
// The memory that rounding blocks up to whole pages may cost.
constexpr int64_t kMostPadding = 512 * sim::kMiB;
// A larger download is written in place, since its buffer might not fit.
constexpr int64_t kLargestHeld = 256 * sim::kMiB;

// The signal handlers and the system calls' wrappers reach the watch through
// this.
PinnedWatch* instance = nullptr;

Access AccessOf(const sim::Operand& view) {
  return {view.data, launch::Footprint(view).bytes(), launch::IsWritten(view)};
}

}  // namespace

// Runs a kernel one of whose operands is pinned.
class PinnedWatch::Visitor final : public sim::Kernel {
 public:
  Visitor(std::shared_ptr<const sim::Kernel> kernel, size_t index, bool is_copy)
      : kernel_(std::move(kernel)), index_(index), is_copy_(is_copy) {}

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    sim::Launch inner = launch;
    inner.kernel = kernel_;
    const sim::Operand& view = launch.operands[index_];
    const Access access = AccessOf(view);
    std::unique_lock lock(instance->mutex_);
    GuardedPages& pages = instance->BlockAt(view.data)->pages;
    std::unique_ptr<std::byte[]> values;
    if (is_copy_ && access.writes && access.bytes <= kLargestHeld &&
        pages.Hides(access)) {
      values.reset(new (std::nothrow) std::byte[access.bytes]);
    }
    if (values == nullptr) {
      pages.BeginVisit(access);
      lock.unlock();
      const absl::Cleanup end = [&] { instance->EndVisit(access); };
      return kernel_->Run(inner, pool);
    }
    lock.unlock();
    inner.operands[index_].data = values.get();
    ABSL_RETURN_IF_ERROR(kernel_->Run(inner, pool));
    lock.lock();
    pages.Hold(view, std::move(values));
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<const sim::Kernel> kernel_;
  const size_t index_;
  const bool is_copy_;
};

PinnedWatch::PinnedWatch() {
  instance = this;
  // A forked child has its own copy of the memory, which no device touches.
  pthread_atfork(nullptr, nullptr, [] {
    instance->in_forked_child_ = true;
    instance->arena_.UnprotectAll();
  });
}

AccessHandlers PinnedWatch::Handlers() {
  return {
      [](const Access& access) { return instance->BeforeHostAccess(access); },
      [](const Access& access) { instance->EndVisit(access); }};
}

std::span<std::byte> PinnedWatch::Allocate(int64_t bytes) {
  // A system call may already be blocked on this memory when a copy begins.
  static std::once_flag once;
  std::call_once(once, WatchSystemCalls, Handlers());

  const std::scoped_lock lock(mutex_);
  const int64_t padding = -bytes & (PageArena::kPage - 1);
  if (padding_ + padding > kMostPadding) return {};
  const std::span<std::byte> memory = arena_.Take(bytes);
  if (memory.empty()) return {};
  padding_ += padding;
  blocks_.emplace(memory.data(), Block{{memory, arena_}, padding});
  return memory;
}

void PinnedWatch::Free(std::byte* data) {
  const std::scoped_lock lock(mutex_);
  Block& block = *BlockAt(data);
  block.pages.DropHeld();
  StopGuarding(block);
  padding_ -= block.padding;
  arena_.GiveBack(block.pages.memory());
  blocks_.erase(data);
}

PinnedWatch::Block* PinnedWatch::BlockAt(const std::byte* address) {
  const auto found = blocks_.lower_bound(address);
  if (found == blocks_.end()) return nullptr;
  Block& block = found->second;
  return address < found->first + block.pages.memory().size() ? &block
                                                              : nullptr;
}

void PinnedWatch::OnLaunch(sim::Launch& launch, const Touch& touch,
                           bool is_copy) {
  if (launch.kernel == nullptr) return;
  launch.kernel = std::make_shared<Visitor>(std::move(launch.kernel),
                                            touch.operand, is_copy);
  const std::scoped_lock lock(mutex_);
  WatchFaults(Handlers());
  Block& block = *BlockAt(touch.view.data);
  if (block.place) guarded_.erase(*block.place);
  block.place = guarded_.insert(guarded_.end(), &block);
  block.copies.Add(touch);
  AddGuard(block, touch);
  block.pages.Protect();
  while (guard_count_ > kMostGuards) StopGuarding(*guarded_.front());
}

void PinnedWatch::HostSaw(const sim::VectorClock& clock) {
  const std::scoped_lock lock(mutex_);
  Join(host_, clock);
  for (auto next = guarded_.begin(); next != guarded_.end();) {
    Block& block = **next++;
    const bool has_changed = block.copies.Forget(host_);
    if (block.copies.empty()) {
      StopGuarding(block);
    } else if (has_changed) {
      block.sound_accesses = 0;
      GuardAfresh(block);
    }
  }
}

void PinnedWatch::OnCollective(std::shared_ptr<const sim::Signal> start) {
  const std::scoped_lock lock(mutex_);
  TrustPeers();
  collectives_.push_back(std::move(start));
}

void PinnedWatch::TrustPeers() {
  for (; !collectives_.empty() && collectives_.front()->fired();
       collectives_.pop_front()) {
    Join(host_, collectives_.front()->causes);
  }
}

void PinnedWatch::AddGuard(Block& block, const Touch& touch) {
  guard_count_ -= block.pages.guard_count();
  block.pages.Guard(AccessOf(touch.view));
  guard_count_ += block.pages.guard_count();
}

void PinnedWatch::GuardAfresh(Block& block) {
  guard_count_ -= block.pages.guard_count();
  block.pages.ClearGuards();
  block.copies.ForEach([&](const Touch& touch) { AddGuard(block, touch); });
  block.pages.Protect();
}

void PinnedWatch::StopGuarding(Block& block) {
  if (!block.place) return;
  guarded_.erase(*block.place);
  block.place.reset();
  block.copies = {};
  block.sound_accesses = 0;
  GuardAfresh(block);
}

bool PinnedWatch::BeforeHostAccess(const Access& access) {
  if (in_forked_child_ || !arena_.Contains(access.data)) return false;
  std::unique_lock lock(mutex_);
  Block* block = BlockAt(access.data);
  if (block == nullptr) return false;
  const int64_t bytes =
      std::min(access.bytes, std::ssize(block->pages.memory()));
  TrustPeers();
  const bool has_forgotten = block->copies.Forget(host_);
  const std::optional<Use> copy =
      block->copies.TakeConflict({.use = {.writes = access.writes},
                                  .view = {.element_bytes = 1,
                                           .data = access.data,
                                           .sizes = {bytes},
                                           .strides = {1}}},
                                 host_);
  const bool gives_up = !copy && !block->copies.empty() &&
                        ++block->sound_accesses > kMostSoundAccesses;
  if (gives_up) block->copies = {};
  if (copy || gives_up || has_forgotten) GuardAfresh(*block);
  block->pages.BeginVisit(access);
  lock.unlock();
  if (copy) {
    Report({Hazard::kHostRace,
            *copy,
            {.site = CurrentSite(), .writes = access.writes}});
  }
  return true;
}

void PinnedWatch::EndVisit(const Access& access) {
  const std::scoped_lock lock(mutex_);
  if (Block* block = BlockAt(access.data)) block->pages.EndVisit(access);
}

}  // namespace cardless::tools::sanitizer
