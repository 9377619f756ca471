#ifndef CARDLESS_SIM_AFFINITY_H_
#define CARDLESS_SIM_AFFINITY_H_

#include <span>
#include <thread>

namespace cardless::sim {

// How many cores the user allows this process.
int AllowedCores();

// Keeps threads off the core of the thread that gives them work. Linux likes to
// wake a thread on its waker's core, above all in a virtual machine, and can
// leave the two there for seconds while other cores idle.
class CoreAvoidance {
 public:
  // This is cheap unless the caller has moved to another core, or there are
  // more threads.
  void KeepOffThisCore(std::span<std::thread> threads);

 private:
  int core_ = -1;
  size_t threads_ = 0;
};

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_AFFINITY_H_
