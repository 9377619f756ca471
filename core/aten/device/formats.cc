#include "core/aten/device/formats.h"

#include <cstddef>
#include <unordered_map>

#include "absl/base/no_destructor.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

sim::Mutex tiled_mutex;

// A weak reference keeps the address from being reused.
auto& Tiled() ABSL_EXCLUSIVE_LOCKS_REQUIRED(tiled_mutex) {
  static absl::NoDestructor<std::unordered_map<
      const c10::StorageImpl*, c10::weak_intrusive_ptr<c10::StorageImpl>>>
      tiled;
  return *tiled;
}

}  // namespace

void SetTiled(const c10::Storage& storage, bool is_tiled) {
  static size_t after_sweep = 0;
  const sim::MutexLock lock(tiled_mutex);
  Tiled().erase(storage.unsafeGetStorageImpl());
  if (!is_tiled) return;
  if (Tiled().size() > 2 * after_sweep) {
    std::erase_if(Tiled(),
                  [](const auto& entry) { return entry.second.expired(); });
    after_sweep = Tiled().size();
  }
  Tiled().emplace(storage.unsafeGetStorageImpl(), storage.getWeakStorageImpl());
}

bool IsTiled(const c10::Storage& storage) {
  const sim::MutexLock lock(tiled_mutex);
  return Tiled().contains(storage.unsafeGetStorageImpl());
}

}  // namespace cardless::aten
