// Device memory is host memory, so a program that holds a tensor's address can
// write to it without a launch. The sanitizer cannot see such a write, and so
// takes a block for written once the program has asked for its address.

#ifndef CARDLESS_CORE_ATEN_DEVICE_RAW_POINTERS_H_
#define CARDLESS_CORE_ATEN_DEVICE_RAW_POINTERS_H_

#include <c10/core/Storage.h>

namespace cardless::aten {

// Tells the sanitizer that the program has the address of `storage`, unless
// the request is the core's own.
void NoteRawPointer(const c10::StorageImpl& storage);

// Tells the sanitizer of the next request for a mutable pointer into `storage`.
// It does nothing if the sanitizer is off.
void WatchForRawPointer(const c10::Storage& storage);

// While one exists, this thread's requests for pointers are the core's own,
// which lead to launches. Such a request also ends the watch of its storage, so
// call WatchForRawPointer() again afterwards.
class OwnPointerRequests {
 public:
  OwnPointerRequests();
  OwnPointerRequests(const OwnPointerRequests&) = delete;
  OwnPointerRequests& operator=(const OwnPointerRequests&) = delete;
  ~OwnPointerRequests();
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_RAW_POINTERS_H_
