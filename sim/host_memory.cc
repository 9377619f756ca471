#include "sim/host_memory.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sim/bytes.h"
#include "sim/pages.h"

namespace cardless::sim {
namespace {

constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max() / 2;
// Smaller writes are not tracked, and only use up credit. A full queue of them
// fits the reserve.
constexpr int64_t kLeastTrackedBytes = 32 * kKiB;
constexpr int64_t kReserve = 128 * kMiB;

// Asking the host for its free memory takes so long that the worker would start
// on half a chain of ops, which then would not fuse. So the host is asked
// before a chain, for all its writes.
int64_t ChainBytes(int64_t write) { return 16 * write; }

// The program's other memory grows too, so one answer of the host's covers only
// so many bytes.
int64_t MostCredit(int64_t write) { return kGiB + ChainBytes(write); }

// Reads a file that has a key and a number on each line.
std::map<std::string, int64_t> ReadCounts(const std::string& path) {
  std::ifstream file(path);
  std::map<std::string, int64_t> counts;
  for (std::string key, rest; file >> key >> counts[key];)
    std::getline(file, rest);
  return counts;
}

// Cached files count as free memory, since the kernel would evict them.
int64_t LeftInGroup(const std::string& folder, bool is_version_2) {
  std::ifstream file(folder +
                     (is_version_2 ? "/memory.max" : "/memory.limit_in_bytes"));
  int64_t limit = 0;
  if (!(file >> limit) || limit >= kNoLimit) return kNoLimit;
  std::map<std::string, int64_t> used = ReadCounts(folder + "/memory.stat");
  return limit - (is_version_2 ? used["anon"] + used["shmem"]
                               : used["total_rss"] + used["total_shmem"]);
}

int64_t LeftInGroups(const std::string& root) {
  int64_t left = kNoLimit;
  std::ifstream file(root + "/proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const std::vector<std::string> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 || !(fields[1].empty() || fields[1] == "memory"))
      continue;
    std::string folder = absl::StrCat(root, "/sys/fs/cgroup/", fields[1]);
    for (const std::string_view name : absl::StrSplit(fields[2], '/')) {
      absl::StrAppend(&folder, "/", name);
      left = std::min(left, LeftInGroup(folder, fields[1].empty()));
    }
  }
  return left;
}

int64_t WrittenBytes(const Operand& operand) {
  if (operand.access != Access::kWrite) return 0;
  int64_t elements = 1;
  // The span is less than the elements if the view repeats them.
  int64_t span = 1;
  for (size_t dim = 0; dim < operand.sizes.size(); ++dim) {
    elements *= operand.sizes[dim];
    span += (operand.sizes[dim] - 1) * operand.strides[dim];
  }
  return std::min(elements, std::max<int64_t>(span, 0)) * operand.element_bytes;
}

}  // namespace

int64_t HostBytesLeft(const std::string& root) {
  std::map<std::string, int64_t> host = ReadCounts(root + "/proc/meminfo");
  const int64_t available =
      host.contains("MemAvailable:") ? host["MemAvailable:"] * kKiB : kNoLimit;
  return std::min(available, LeftInGroups(root)) + host["SwapFree:"] * kKiB;
}

absl::Status HostOutOfMemory(std::string_view detail) {
  return absl::ResourceExhaustedError(absl::StrCat(
      "The host is out of memory, though the simulated card is not: ", detail,
      ". If the program sizes itself to the card, choose a smaller card with "
      "CARDLESS_MEMORY. A dry run (CARDLESS_DRY_RUN=1) tells whether a program "
      "fits the card, and writes no large tensor."));
}

absl::Status HostBudget::Admit(const Stream& stream, const Launch& launch) {
  if (launch.takes_no_pages) return absl::OkStatus();
  for (const Operand& operand : launch.operands) {
    const int64_t bytes = WrittenBytes(operand);
    if (bytes == 0) continue;
    // A race here loses count of at most one small write, and avoiding it would
    // cost each launch a locked instruction.
    const int64_t credit = credit_.load(std::memory_order_relaxed) - bytes;
    if (bytes < kLeastTrackedBytes && credit >= 0) {
      credit_.store(credit, std::memory_order_relaxed);
      continue;
    }
    const MutexLock lock(mutex_);
    credit_ = std::min(credit_.load(), MostCredit(bytes)) - bytes;
    if (credit_ < (stream.idle() ? ChainBytes(bytes) : 0)) {
      ABSL_RETURN_IF_ERROR(Recount(launch.op, operand.data, bytes));
    }
    Write& write = queued_[operand.data];
    write = {std::max(write.bytes, bytes), &stream, stream.submitted() + 1};
  }
  return absl::OkStatus();
}

absl::Status HostBudget::Recount(std::string_view op, std::byte* data,
                                 int64_t bytes) {
  std::erase_if(queued_, [](const auto& entry) {
    return entry.second.stream->completed() >= entry.second.sequence;
  });
  // The host is asked before the pages are counted, so that no page that is
  // touched meanwhile counts twice.
  const int64_t left = std::max<int64_t>(bytes_left_() - kReserve, 0);
  const int64_t own = UnbackedBytes(data, bytes);
  int64_t needed = 0;
  // Freed blocks are split again, so the writes may overlap.
  std::byte* counted = nullptr;
  std::map<std::byte*, Write> writes = queued_;
  writes[data].bytes = std::max(writes[data].bytes, bytes);
  for (const auto& [first, write] : writes) {
    std::byte* begin = std::max(first, counted);
    counted = std::max(counted, first + write.bytes);
    needed += UnbackedBytes(begin, counted - begin);
  }
  // Even where little is left, the host is not asked at every small launch.
  credit_ = std::clamp(left - needed, kReserve / 8, MostCredit(bytes));
  if (own == 0 || needed <= left) return absl::OkStatus();
  credit_ = 0;
  return HostOutOfMemory(absl::StrCat(
      op, " and the work before it would write ", FormatBytes(needed),
      " more, and the host has ", FormatBytes(left), " left"));
}

}  // namespace cardless::sim
