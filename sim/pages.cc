#include "sim/pages.h"

#include <sys/mman.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace cardless::sim {

std::shared_ptr<std::byte> MapPages(int64_t size) {
  size_t space = size + kHugePage;
  void* mapping = mmap(nullptr, space, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto unmap = [mapping, space](std::byte*) { munmap(mapping, space); };
  void* aligned = mapping;
  std::align(kHugePage, size, aligned, space);
  madvise(aligned, size, MADV_HUGEPAGE);
  // A child cannot use the device. Sharing the pages would slow the fork, and
  // copy each that is written while the child lives.
  madvise(aligned, size, MADV_WIPEONFORK);
  return {static_cast<std::byte*>(aligned), unmap};
}

}  // namespace cardless::sim
