#include "core/aten/raw_pointers.h"

#include <c10/core/StorageImpl.h>

#include <mutex>

#include "core/aten/allocator.h"
#include "core/aten/device.h"
#include "core/sanitizer/sanitizer.h"

namespace cardless::aten {
namespace {

thread_local int own_request_depth = 0;

// PyTorch calls a storage's materializer once, before it hands out a mutable
// pointer.
void OnPointerRequest(c10::StorageImpl* storage) {
  if (own_request_depth == 0)
    Runtime().sanitizer()->OnShare(storage->data_ptr().get());
}

}  // namespace

void WatchForRawPointer(const c10::Storage& storage) {
  if (BlockOf(storage.data_ptr()) == nullptr ||
      Runtime().sanitizer() == nullptr) {
    return;
  }
  // Two threads may write parts of one storage, and PyTorch refuses a second
  // materializer.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  c10::StorageImpl& impl = *storage.unsafeGetStorageImpl();
  if (!impl.has_materializer()) impl.set_materializer(OnPointerRequest);
}

OwnPointerRequests::OwnPointerRequests() { ++own_request_depth; }
OwnPointerRequests::~OwnPointerRequests() { --own_request_depth; }

}  // namespace cardless::aten
