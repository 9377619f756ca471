#include "core/aten/device/shared_memory.h"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/waits.h"
#include "core/tools/sanitizer/sanitizer.h"
#include "sim/mutex.h"
#include "sim/pages.h"

namespace cardless::aten {
namespace {

// The pages hold other tensors too. Since one launch runs at a time, a launch
// can move them without losing a write of another thread's work.
struct Lender final : sim::Kernel {
  Lender(const std::byte* data, int64_t bytes) : data(data), bytes(bytes) {}

  absl::Status Run(const sim::Launch&, sim::ThreadPool&) const override {
    loan = sim::Lend(data, bytes);
    return absl::OkStatus();
  }

  const std::byte* data;
  int64_t bytes;
  mutable absl::StatusOr<sim::Loan> loan;
};

// Blocks whose storage is gone, but which another process still uses.
struct LentBlocks {
  static LentBlocks& Get() {
    static absl::NoDestructor<LentBlocks> lent;
    return *lent;
  }

  sim::Mutex mutex;
  std::vector<std::pair<sim::Block*, void (*)(sim::Block*)>> frees
      ABSL_GUARDED_BY(mutex);
};

using Borrowed = std::shared_ptr<std::byte>;

void FreeBorrowed(void* context) {
  // In a forked child another thread may have held the lock of the mappings.
  if (runtime::Runtime::InForkedChild()) return;
  const std::unique_ptr<Borrowed> memory(static_cast<Borrowed*>(context));
  Runtime().scheduler().KeepUntilDrained(*memory);
}

}  // namespace

std::pair<int, int64_t> Share(const c10::Storage& storage) {
  const c10::DeviceIndex device = storage.device().index();
  SynchronizeDevice(device);
  CollectLentBlocks();
  const auto lender = std::make_shared<Lender>(
      static_cast<const std::byte*>(storage.data()), storage.nbytes());
  if (auto* sanitizer = Runtime().sanitizer()) sanitizer->OnShare(lender->data);
  Check(Runtime().scheduler().RunNow(CurrentStream(device),
                                     {.op = "share", .kernel = lender}));
  const sim::Loan loan = Check(lender->loan);
  return {loan.descriptor, loan.offset};
}

c10::Storage OpenShared(int descriptor, int64_t offset, int64_t bytes,
                        c10::DeviceIndex device) {
  const Borrowed memory = Check(sim::Borrow({descriptor, offset}, bytes));
  const c10::Device target(
      kDeviceType, static_cast<c10::DeviceIndex>(SimDevice(device).index()));
  return {
      c10::Storage::use_byte_size_t(), static_cast<size_t>(bytes),
      c10::DataPtr(memory.get(), new Borrowed(memory), FreeBorrowed, target),
      &DeviceAllocator(), /*resizable=*/false};
}

void FreeOnceReturned(sim::Block* block, void (*free)(sim::Block*)) {
  if (!sim::IsLent(block->data(), block->size())) return free(block);
  LentBlocks& lent = LentBlocks::Get();
  const sim::MutexLock lock(lent.mutex);
  lent.frees.emplace_back(block, free);
}

void CollectLentBlocks() {
  if (runtime::Runtime::InForkedChild()) return;
  LentBlocks& lent = LentBlocks::Get();
  decltype(lent.frees) frees;
  {
    const sim::MutexLock lock(lent.mutex);
    frees.swap(lent.frees);
  }
  for (const auto& [block, free] : frees) FreeOnceReturned(block, free);
}

}  // namespace cardless::aten
