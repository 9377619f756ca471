// The host's pages behind a device's memory, and lending them to other
// processes. All of it is thread-safe.

#ifndef CARDLESS_SIM_PAGES_H_
#define CARDLESS_SIM_PAGES_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "sim/bytes.h"

namespace cardless::sim {

inline constexpr int64_t kHugePage = 2 * kMiB;

// Maps address space that gets its pages, huge ones if possible, when first
// touched. Gives null if the host refuses.
std::shared_ptr<std::byte> MapPages(int64_t size);

// Gives whole pages from MapPages() back to the host. Their values are lost.
void DiscardPages(std::byte* data, int64_t bytes);

// Gives how much of a range has no page yet, or 0 if it is not mapped any more.
int64_t UnbackedBytes(std::byte* data, int64_t bytes);

// Zeroes bytes from MapPages(). A huge page of them that was never written
// stays unbacked, and so takes none of the host's memory.
void ZeroPages(std::byte* data, int64_t bytes);

// Gives the owner that keeps an address from MapPages() or Borrow() mapped, or
// null for any other address.
std::shared_ptr<const void> PagesAt(const std::byte* address);

// Some bytes of a memory file. The loan lasts until the descriptor and all its
// duplicates are closed, in whichever process, even by a crash.
struct Loan {
  int descriptor;
  int64_t offset;
};

// Moves the pages around the bytes into a memory file, at the same addresses.
// Nothing may write those pages meanwhile. The caller owns the descriptor.
absl::StatusOr<Loan> Lend(const std::byte* data, int64_t bytes);

// Whether any process still has a descriptor from Lend() for any of the bytes.
bool IsLent(const std::byte* data, int64_t bytes);

// Gives the address of the lent bytes in this process, and takes over the
// descriptor. A file is mapped only once, so that loans of the same bytes have
// one address.
absl::StatusOr<std::shared_ptr<std::byte>> Borrow(Loan loan, int64_t bytes);

}  // namespace cardless::sim

#endif  // CARDLESS_SIM_PAGES_H_
