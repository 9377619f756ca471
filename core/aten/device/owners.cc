#include "core/aten/device/owners.h"

#include <c10/util/ThreadLocalDebugInfo.h>
#include <sys/syscall.h>
#include <torch/csrc/autograd/graph_task.h>
#include <unistd.h>

#include <memory>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_set.h"
#include "core/aten/compat.h"
#include "core/runtime/runtime.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

constexpr sim::Owner kMainThread = sim::kFirstOwner;

// PyTorch hands a thread's debug info on to the threads that work for it.
constexpr c10::DebugInfoKind kCaller = compat::kDebugInfoKind;

struct Caller final : c10::DebugInfoBase {
  explicit Caller(sim::Owner owner) : owner(owner) {}

  sim::Owner owner;
};

struct Threads {
  sim::Mutex mutex;
  sim::Owner latest ABSL_GUARDED_BY(mutex) = kMainThread;
  absl::flat_hash_set<sim::Owner> living ABSL_GUARDED_BY(mutex);
};

Threads& AllThreads() {
  static absl::NoDestructor<Threads> threads;
  return *threads;
}

void (*new_owner_watcher)(sim::Owner) = [](sim::Owner) {};

// A thread has no owner of its own until it queues something.
thread_local sim::Owner own = sim::kAnyOwner;

sim::Owner KnownOwner() {
  if (const auto* caller = c10::ThreadLocalDebugInfo::get(kCaller))
    return static_cast<const Caller*>(caller)->owner;
  if (own == sim::kAnyOwner && syscall(SYS_gettid) == getpid())
    own = kMainThread;
  return own;
}

// A backward pass that was started from C++ does not say who its caller is.
bool IsInBackward() {
  return torch::autograd::get_current_graph_task_id() != -1;
}

}  // namespace

sim::Owner CurrentOwner() {
  const sim::Owner known = KnownOwner();
  if (known != sim::kAnyOwner || IsInBackward()) return known;
  struct Ending {
    ~Ending() { EndOwner(own); }
  };
  thread_local const Ending ending;
  {
    Threads& threads = AllThreads();
    const sim::MutexLock lock(threads.mutex);
    own = ++threads.latest;
    threads.living.insert(own);
  }
  new_owner_watcher(own);
  return own;
}

bool ReceivesErrorsOf(sim::Owner owner) {
  const sim::Owner waiter = KnownOwner();
  if (owner == sim::kAnyOwner || owner == waiter) return true;
  if (owner == sim::kNoOwner || waiter != kMainThread) return false;
  Threads& threads = AllThreads();
  const sim::MutexLock lock(threads.mutex);
  return !threads.living.contains(owner);
}

void RunAsOwnerOfBackward(absl::FunctionRef<void()> backward) {
  if (runtime::Runtime::InForkedChild()) return backward();
  const c10::DebugInfoGuard guard(kCaller,
                                  std::make_shared<Caller>(CurrentOwner()));
  backward();
}

void WatchNewOwners(void (*watcher)(sim::Owner)) {
  new_owner_watcher = watcher;
}

void EndOwner(sim::Owner owner) {
  // The lock may have been held at the fork, by a thread that is gone.
  if (runtime::Runtime::InForkedChild()) return;
  if (own == owner) own = sim::kAnyOwner;
  Threads& threads = AllThreads();
  const sim::MutexLock lock(threads.mutex);
  threads.living.erase(owner);
}

}  // namespace cardless::aten
