#include "core/aten/device/faults.h"

#include <c10/util/Exception.h>

#include <cstdint>
#include <string>
#include <utility>
#include <variant>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/aten/device/waits.h"
#include "core/tools/observer.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

// It is attached at the first fault, so other programs do not pay for it.
class Faults final : public tools::Observer {
 public:
  static Faults& Get() {
    static absl::NoDestructor<Faults> faults;
    return *faults;
  }

  void OnLaunch(sim::Launch& launch) override {
    const sim::MutexLock lock(mutex_);
    for (const sim::Operand& operand : launch.operands) {
      if (launch.op == "aten::copy_" && sim::IsWritten(operand)) continue;
      TORCH_CHECK(refusal_.empty() || !suspects_.contains(operand.allocation),
                  refusal_);
    }
    if (launch.op == "aten::copy_")
      suspects_.erase(launch.operands[0].allocation);
  }

  bool TakeLaunch(const sim::Stream& stream, sim::Launch&) override {
    CheckRuns(stream.device());
    return false;
  }

  void BeforeWait(tools::Awaited work) override {
    if (const auto* stream = std::get_if<const sim::Stream*>(&work))
      CheckRuns((*stream)->device());
    if (const auto* device = std::get_if<const sim::Device*>(&work))
      CheckRuns((*device)->index());
  }

  void CheckRuns(int device) {
    const sim::MutexLock lock(mutex_);
    const auto halted = halted_.find(device);
    TORCH_CHECK(halted == halted_.end(), halted->second);
  }

  void Halt(int device, std::string error) {
    tools::Observers::Attach(*this);
    const sim::MutexLock lock(mutex_);
    halted_[device] = std::move(error);
  }

  void Resume(int device) {
    const sim::MutexLock lock(mutex_);
    halted_.erase(device);
  }

  void SetSuspect(sim::AllocationId allocation, bool is_suspect) {
    tools::Observers::Attach(*this);
    const sim::MutexLock lock(mutex_);
    if (is_suspect) {
      suspects_.insert(allocation);
    } else {
      suspects_.erase(allocation);
    }
  }

  bool Suspects(sim::AllocationId allocation) {
    const sim::MutexLock lock(mutex_);
    return suspects_.contains(allocation);
  }

  void SetRefusal(std::string error) {
    const sim::MutexLock lock(mutex_);
    refusal_ = std::move(error);
  }

 private:
  sim::Mutex mutex_;
  absl::flat_hash_map<int, std::string> halted_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_set<sim::AllocationId> suspects_ ABSL_GUARDED_BY(mutex_);
  std::string refusal_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

void HaltDevice(c10::DeviceIndex device, std::string error) {
  Faults::Get().Halt(SimDevice(device).index(), std::move(error));
}

void CheckNotHalted(c10::DeviceIndex device) {
  if (tools::Observers::any()) Faults::Get().CheckRuns(device);
}

void RestartDevice(c10::DeviceIndex device) {
  const int index = SimDevice(device).index();
  DiscardLateErrors(index);
  Faults::Get().Resume(index);
}

void MarkAllSuspect(c10::DeviceIndex device) {
  SimDevice(device).allocator().ForEachUsable(
      [](const sim::Block& block, int64_t) {
        Faults::Get().SetSuspect(block.id(), true);
      });
}

void ClearSuspect(const c10::Storage& storage) {
  if (const sim::Block* block = BlockOf(storage.data_ptr()))
    Faults::Get().SetSuspect(block->id(), false);
}

bool IsSuspect(const c10::Storage& storage) {
  const sim::Block* block = BlockOf(storage.data_ptr());
  return block != nullptr && Faults::Get().Suspects(block->id());
}

void RefuseSuspects(std::string error) {
  Faults::Get().SetRefusal(std::move(error));
}

}  // namespace cardless::aten
