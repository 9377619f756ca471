#include "core/aten/device/raw_pointers.h"

#include <c10/core/StorageImpl.h>

#include <mutex>

#include "core/aten/compat.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/device.h"
#include "core/tools/sanitizer/sanitizer.h"

namespace cardless::aten {
namespace {

thread_local int own_request_depth = 0;

void OnPointerRequest(c10::StorageImpl* storage) { NoteRawPointer(*storage); }

}  // namespace

void NoteRawPointer(const c10::StorageImpl& storage) {
  if (own_request_depth > 0 || BlockOf(storage.data_ptr()) == nullptr) return;
  if (auto* sanitizer = Runtime().sanitizer())
    sanitizer->OnShare(storage.data_ptr().get());
}

void WatchForRawPointer(const c10::Storage& storage) {
  if (BlockOf(storage.data_ptr()) == nullptr ||
      Runtime().sanitizer() == nullptr) {
    return;
  }
  // Two threads may write parts of one storage, so this guards the hooks of
  // all storages.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  compat::HookNextPointerRequest(*storage.unsafeGetStorageImpl(),
                                 OnPointerRequest);
}

OwnPointerRequests::OwnPointerRequests() { ++own_request_depth; }
OwnPointerRequests::~OwnPointerRequests() { --own_request_depth; }

}  // namespace cardless::aten
