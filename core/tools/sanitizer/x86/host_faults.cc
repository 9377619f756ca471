#include <ucontext.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "core/tools/sanitizer/host_access.h"

namespace cardless::tools::sanitizer {
namespace {

constexpr greg_t kFaultWasWrite = 1 << 1;
constexpr greg_t kSingleStep = 1 << 8;

AccessHandlers installed;
// The handlers that were there before, for SIGSEGV and SIGTRAP.
struct sigaction displaced[2];

// One instruction may fault on several pages before it completes.
thread_local absl::InlinedVector<Access, 4> stepping;

struct sigaction& Displaced(int signal) { return displaced[signal == SIGTRAP]; }

void OnSignal(int signal, siginfo_t* info, void* context) {
  greg_t* registers = static_cast<ucontext_t*>(context)->uc_mcontext.gregs;
  const int saved_errno = errno;
  const Access access = {static_cast<std::byte*>(info->si_addr), 1,
                         (registers[REG_ERR] & kFaultWasWrite) != 0};
  if (signal == SIGTRAP && (registers[REG_EFL] & kSingleStep) != 0) {
    registers[REG_EFL] &= ~kSingleStep;
    for (const Access& done : std::exchange(stepping, {}))
      installed.after(done);
  } else if (signal == SIGSEGV && info->si_code == SEGV_ACCERR &&
             installed.before(access)) {
    stepping.push_back(access);
    registers[REG_EFL] |= kSingleStep;
  } else {
    // The displaced handler gets the signal only once, since it may in its turn
    // have displaced this one.
    const struct sigaction next = std::exchange(Displaced(signal), {});
    sigaction(signal, &next, nullptr);
    raise(signal);
  }
  errno = saved_errno;
}

}  // namespace

void WatchFaults(AccessHandlers handlers) {
  if (installed.before == nullptr) installed = handlers;
  struct sigaction ours = {};
  ours.sa_sigaction = OnSignal;
  ours.sa_flags = SA_SIGINFO;
  for (const int signal : {SIGSEGV, SIGTRAP}) {
    struct sigaction before = {};
    sigaction(signal, &ours, &before);
    if (before.sa_sigaction != OnSignal) Displaced(signal) = before;
  }
}

}  // namespace cardless::tools::sanitizer
