#include "sim/affinity.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <span>
#include <thread>

namespace cardless::sim {

namespace {

// The main thread's cores are those that the user allows. The set is empty if
// they cannot be read.
cpu_set_t MainThreadsCores() {
  cpu_set_t cores = {};
  sched_getaffinity(getpid(), sizeof cores, &cores);
  return cores;
}

}  // namespace

int AllowedCores() {
  const cpu_set_t cores = MainThreadsCores();
  return CPU_COUNT(&cores);
}

void CoreAvoidance::KeepOffThisCore(std::span<std::thread> threads) {
  const int core = sched_getcpu();
  if (core == core_ && threads.size() == threads_) return;
  core_ = core;
  threads_ = threads.size();
  cpu_set_t cores = MainThreadsCores();
  if (CPU_COUNT(&cores) == 0) return;
  if (CPU_COUNT(&cores) > 1) CPU_CLR(core, &cores);
  for (std::thread& thread : threads) {
    pthread_setaffinity_np(thread.native_handle(), sizeof cores, &cores);
  }
}

}  // namespace cardless::sim
