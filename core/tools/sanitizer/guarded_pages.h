#ifndef CARDLESS_CORE_TOOLS_SANITIZER_GUARDED_PAGES_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_GUARDED_PAGES_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/tools/sanitizer/host_access.h"
#include "core/tools/sanitizer/page_arena.h"
#include "sim/launch.h"

namespace cardless::tools::sanitizer {

// The protection of one block of pinned memory. Not thread-safe.
//
// The pages of a pending upload are read-only, and those of a pending download
// are inaccessible. A visit, by an instruction, a system call or the device,
// lifts that from the pages that it needs for as long as it lasts.
//
// If a download visited its target, the host could read it unseen meanwhile. So
// its result is held in a buffer, and stored when the pages are next opened.
class GuardedPages {
 public:
  GuardedPages(std::span<std::byte> memory, const PageArena& arena)
      : memory_(memory), arena_(arena) {}

  std::span<std::byte> memory() const { return memory_; }
  // Each guard may cost the process two of its mappings.
  int64_t guard_count() const { return std::ssize(guards_); }

  // Adds a guard for a pending copy. It takes effect at Protect().
  void Guard(const Access& copy);
  // Removes all guards. That too takes effect at Protect().
  void ClearGuards();
  void Protect();

  void BeginVisit(const Access& visit);
  void EndVisit(const Access& visit);

  // Whether every access to those bytes would fault.
  bool Hides(const Access& access) const;
  // Takes the result of a download. `values` has the layout of `target`.
  void Hold(const sim::Operand& target, std::unique_ptr<std::byte[]> values);
  // Discards the held downloads of a block that is being freed.
  void DropHeld();

 private:
  struct Download {
    sim::Operand target;
    std::unique_ptr<std::byte[]> values;
  };

  Access PagesOf(const Access& access) const;
  int ProtectionAt(const std::byte* page) const;
  void SetProtection(std::byte* begin, std::byte* end, int protection) const;
  void StoreHeld();

  const std::span<std::byte> memory_;
  const PageArena& arena_;
  std::vector<Access> guards_;  // The guards and the visits cover whole pages.
  std::vector<Access> visits_;
  std::vector<Download> held_;
  int64_t held_bytes_ = 0;
};

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_GUARDED_PAGES_H_
