#include "sim/pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

namespace cardless::sim {
namespace {

constexpr int kReadWrite = PROT_READ | PROT_WRITE;

// Memory that was mapped in one piece. Once a part of it is lent it has a file,
// in which each page has the offset that it has in `memory`.
struct Mapping : std::enable_shared_from_this<Mapping> {
  Mapping(std::span<std::byte> memory, std::span<std::byte> space)
      : memory(memory), space(space) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  const std::span<std::byte> memory;
  // The space includes the slack that aligns `memory`.
  const std::span<std::byte> space;
  int file = -1;
  struct stat identity = {};     // The file's.
  std::vector<bool> is_in_file;  // It has a flag for each page.
};

// It guards Mappings() and the mappings' files. A mapping's destructor takes
// it, so no last reference may be dropped while it is held.
std::mutex mutex;
std::atomic<bool> any_loan = false;

auto& Mappings() {
  static absl::NoDestructor<
      std::map<const std::byte*, Mapping*, std::greater<>>>
      mappings;
  return *mappings;
}

Mapping::~Mapping() {
  {
    const std::scoped_lock lock(mutex);
    Mappings().erase(memory.data());
  }
  munmap(space.data(), space.size());
  if (file >= 0) close(file);
}

Mapping* MappingAt(const std::byte* address) {
  const auto found = Mappings().lower_bound(address);
  return found != Mappings().end() &&
                 address < found->first + found->second->memory.size()
             ? found->second
             : nullptr;
}

// The code is kFailedPrecondition for any error number, so that no error looks
// like the card's lack of memory.
absl::Status Failure(std::string_view action) {
  return absl::FailedPreconditionError(
      absl::ErrnoToStatus(errno, absl::StrCat("cannot ", action)).message());
}

// Unlike a duplicate, the result shares no locks with `descriptor`.
int Reopen(int descriptor) {
  return open(absl::StrCat("/proc/self/fd/", descriptor).c_str(),
              O_RDWR | O_CLOEXEC);
}

// A loan is a read lock that belongs to the open file, and so travels with its
// descriptor.
flock LockOn(int16_t type, int64_t offset, int64_t bytes) {
  return {
      .l_type = type, .l_whence = SEEK_SET, .l_start = offset, .l_len = bytes};
}

absl::Status MakeFile(Mapping& mapping) {
  const int file = memfd_create("cardless", MFD_CLOEXEC);
  if (file < 0) return Failure("make shared memory");
  absl::Cleanup close_file = [&] { close(file); };
  const int64_t pages = CeilDiv(std::ssize(mapping.memory), getpagesize());
  if (ftruncate(file, pages * getpagesize()) != 0 ||
      fstat(file, &mapping.identity) != 0) {
    return Failure("make shared memory");
  }
  std::move(close_file).Cancel();
  mapping.file = file;
  mapping.is_in_file.resize(pages);
  return absl::OkStatus();
}

bool IsZero(const std::byte* data, int64_t bytes) {
  return data[0] == std::byte{0} && std::memcmp(data, data + 1, bytes - 1) == 0;
}

// The range is of whole pages that are not in the file yet.
absl::Status MoveToFile(const Mapping& mapping, int64_t offset, int64_t bytes) {
  std::byte* data = mapping.memory.data() + offset;
  // Zeros stay a hole, so memory that was never touched takes no room.
  const bool is_zero = IsZero(data, bytes);
  for (int64_t done = 0; !is_zero && done < bytes;) {
    const ssize_t written =
        pwrite(mapping.file, data + done, bytes - done, offset + done);
    if (written < 0) return Failure("fill shared memory");
    done += written;
  }
  if (mmap(data, bytes, kReadWrite, MAP_SHARED | MAP_FIXED, mapping.file,
           offset) == MAP_FAILED) {
    return Failure("map shared memory");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Mapping>> MapFileOnce(
    int descriptor, const struct stat& identity) {
  const std::scoped_lock lock(mutex);
  for (const auto& [address, known] : Mappings()) {
    if (known->file < 0 || known->identity.st_ino != identity.st_ino ||
        known->identity.st_dev != identity.st_dev) {
      continue;
    }
    if (auto alive = known->weak_from_this().lock()) return alive;
  }
  // A mapping of `descriptor` itself would prolong its loan.
  const int file = Reopen(descriptor);
  if (file < 0) return Failure("open shared memory");
  absl::Cleanup close_file = [&] { close(file); };
  void* data = mmap(nullptr, identity.st_size, kReadWrite, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) return Failure("map shared memory");
  std::move(close_file).Cancel();
  const std::span memory(static_cast<std::byte*>(data), identity.st_size);
  auto mapping = std::make_shared<Mapping>(memory, memory);
  mapping->file = file;
  mapping->identity = identity;
  mapping->is_in_file.resize(CeilDiv(identity.st_size, getpagesize()), true);
  Mappings()[memory.data()] = mapping.get();
  return mapping;
}

}  // namespace

std::shared_ptr<std::byte> MapPages(int64_t size) {
  size_t room = size + kHugePage;
  void* start = mmap(nullptr, room, kReadWrite,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  const std::span space(static_cast<std::byte*>(start), room);
  auto* data =
      static_cast<std::byte*>(std::align(kHugePage, size, start, room));
  madvise(data, size, MADV_HUGEPAGE);
  // A child cannot use the device. Sharing the pages would slow the fork, and
  // copy each that is written while the child lives.
  madvise(data, size, MADV_WIPEONFORK);
  auto mapping = std::make_shared<Mapping>(std::span(data, size), space);
  const std::scoped_lock lock(mutex);
  Mappings()[data] = mapping.get();
  return {std::move(mapping), data};
}

void DiscardPages(std::byte* data, int64_t bytes) {
  madvise(data, bytes, MADV_DONTNEED);
  const std::scoped_lock lock(mutex);
  if (const Mapping& mapping = *MappingAt(data); mapping.file >= 0) {
    fallocate(mapping.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              data - mapping.memory.data(), bytes);
  }
}

int64_t UnbackedBytes(std::byte* data, int64_t bytes) {
  const int64_t page = getpagesize();
  std::vector<unsigned char> pages(CeilDiv(bytes, page));
  if (mincore(data - reinterpret_cast<uintptr_t>(data) % page,
              pages.size() * page, pages.data()) != 0) {
    return 0;
  }
  return page * std::ranges::count(pages, 0);
}

void ZeroPages(std::byte* data, int64_t bytes) {
  for (std::byte* const end = data + bytes; data < end;) {
    const int64_t skew = reinterpret_cast<intptr_t>(data) % kHugePage;
    const int64_t size = std::min<int64_t>(end - data, kHugePage - skew);
    if (size == kHugePage && UnbackedBytes(data, size) == size) {
      // A page that was swapped out looks unbacked too, but has values.
      DiscardPages(data, size);
    } else if (!IsZero(data, size)) {
      std::memset(data, 0, size);
    }
    data += size;
  }
}

std::shared_ptr<const void> PagesAt(const std::byte* address) {
  const std::scoped_lock lock(mutex);
  const Mapping* mapping = MappingAt(address);
  return mapping != nullptr ? mapping->weak_from_this().lock() : nullptr;
}

absl::StatusOr<Loan> Lend(const std::byte* data, int64_t bytes) {
  const std::scoped_lock lock(mutex);
  Mapping* mapping = MappingAt(data);
  if (mapping == nullptr || MappingAt(data + bytes - 1) != mapping) {
    return absl::FailedPreconditionError(
        "Memory from a pluggable allocator, or from another library, cannot be "
        "shared with another process. Send a copy from the default allocator.");
  }
  if (mapping->file < 0) {
    ABSL_RETURN_IF_ERROR(MakeFile(*mapping));
  }

  const int64_t offset = data - mapping->memory.data();
  const int64_t page = getpagesize();
  const auto pages = mapping->is_in_file.begin();
  const auto last = pages + CeilDiv(offset + bytes, page);
  // Pages move one huge page at a time, so that little is ever in memory twice.
  for (auto begin = std::find(pages + offset / page, last, false);
       begin != last; begin = std::find(begin, last, false)) {
    const auto end = std::find(
        begin, begin + std::min(last - begin, kHugePage / page), true);
    ABSL_RETURN_IF_ERROR(
        MoveToFile(*mapping, (begin - pages) * page, (end - begin) * page));
    std::fill(begin, end, true);
  }

  const int descriptor = Reopen(mapping->file);
  if (descriptor < 0) return Failure("open shared memory");
  absl::Cleanup close_descriptor = [&] { close(descriptor); };
  const flock loan = LockOn(F_RDLCK, offset, bytes);
  if (fcntl(descriptor, F_OFD_SETLK, &loan) != 0)
    return Failure("lock shared memory");
  std::move(close_descriptor).Cancel();
  any_loan = true;
  return Loan{descriptor, offset};
}

bool IsLent(const std::byte* data, int64_t bytes) {
  if (!any_loan) return false;
  const std::scoped_lock lock(mutex);
  const Mapping* mapping = MappingAt(data);
  if (mapping == nullptr || mapping->file < 0) return false;
  flock probe = LockOn(F_WRLCK, data - mapping->memory.data(), bytes);
  fcntl(mapping->file, F_OFD_GETLK, &probe);
  return probe.l_type != F_UNLCK;
}

absl::StatusOr<std::shared_ptr<std::byte>> Borrow(Loan loan, int64_t bytes) {
  absl::Cleanup close_descriptor = [&] { close(loan.descriptor); };
  struct stat identity = {};
  if (fstat(loan.descriptor, &identity) != 0)
    return Failure("open shared memory");
  if (loan.offset < 0 || bytes < 0 || bytes > identity.st_size - loan.offset) {
    return absl::FailedPreconditionError(
        absl::StrCat("shared memory of ", identity.st_size, " bytes has no ",
                     bytes, " bytes at the offset ", loan.offset));
  }
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Mapping> mapping,
                        MapFileOnce(loan.descriptor, identity));
  std::move(close_descriptor).Cancel();
  return std::shared_ptr<std::byte>(
      mapping->memory.data() + loan.offset,
      [mapping, loan](std::byte*) { close(loan.descriptor); });
}

}  // namespace cardless::sim
