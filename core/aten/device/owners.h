// Decides which thread receives the error of a launch: the one that queued it.
// Autograd's threads act for the caller of `backward`, and the main thread
// inherits the errors of a thread that has ended.

#ifndef CARDLESS_CORE_ATEN_DEVICE_OWNERS_H_
#define CARDLESS_CORE_ATEN_DEVICE_OWNERS_H_

#include "absl/functional/function_ref.h"
#include "sim/launch.h"

namespace cardless::aten {

// The owner of the launches that this thread queues now. It may call the
// watcher below, so the caller must hold no lock.
sim::Owner CurrentOwner();

// Whether a wait on this thread raises the errors of `owner`.
bool ReceivesErrorsOf(sim::Owner owner);

// Calls `backward`, and has autograd's threads act for this thread meanwhile.
void RunAsOwnerOfBackward(absl::FunctionRef<void()> backward);

// Python's `join` returns before the thread's own destructors have run. So
// `watcher` is called on each thread that becomes an owner, and may arrange an
// earlier call of EndOwner().
void WatchNewOwners(void (*watcher)(sim::Owner));
void EndOwner(sim::Owner owner);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_OWNERS_H_
