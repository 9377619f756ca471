#ifndef CARDLESS_CORE_TOOLS_SANITIZER_PINNED_WATCH_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_PINNED_WATCH_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "core/tools/sanitizer/guarded_pages.h"
#include "core/tools/sanitizer/history.h"
#include "core/tools/sanitizer/host_access.h"
#include "core/tools/sanitizer/page_arena.h"
#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::tools::sanitizer {

// Owns pinned memory, and reports the host's accesses that race with copies to
// or from it. Wherever watching would run into a limit that the program does
// not have without it, it watches less. A process has at most one, and never
// destroys it. Thread-safe.
class PinnedWatch {
 public:
  PinnedWatch();

  // Gives whole pages, or an empty span if the memory cannot be watched.
  std::span<std::byte> Allocate(int64_t bytes);
  void Free(std::byte* data);

  // `touch` is of an operand that lies in memory from Allocate().
  // Gives the launch a kernel that can reach the protected pages. `is_copy`
  // promises that the launch writes every element of a written operand.
  void OnLaunch(sim::Launch& launch, const Touch& touch, bool is_copy);
  void HostSaw(const sim::VectorClock& clock);
  // `start` fires when a collective can begin. From then on another rank may
  // tell the host, by means that no tool sees, that the work before it is done.
  void OnCollective(std::shared_ptr<const sim::Signal> start);

 private:
  class Visitor;

  struct Block {
    GuardedPages pages;
    int64_t padding;
    History copies;
    int sound_accesses = 0;  // It counts from the host's last wait for a copy.
    // The block's position in `guarded_`, if it is there.
    std::optional<std::list<Block*>::iterator> place;
  };

  static AccessHandlers Handlers();
  Block* BlockAt(const std::byte* address);
  void TrustPeers();
  bool BeforeHostAccess(const Access& access);
  void EndVisit(const Access& access);
  void AddGuard(Block& block, const Touch& touch);
  void GuardAfresh(Block& block);
  void StopGuarding(Block& block);

  // It guards the members below, but for what PageArena says needs no lock. The
  // fault handler takes it, so nothing may touch a guarded page while it is
  // held.
  std::mutex mutex_;
  PageArena arena_;
  std::map<const std::byte*, Block, std::greater<>> blocks_;
  std::list<Block*> guarded_;  // The block with the latest copy is last.
  int64_t guard_count_ = 0;
  int64_t padding_ = 0;
  sim::VectorClock host_;  // What the host knows, or may know, to be done.
  std::deque<std::shared_ptr<const sim::Signal>> collectives_;
  bool in_forked_child_ = false;
};

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_PINNED_WATCH_H_
