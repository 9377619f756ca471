#ifndef CARDLESS_CORE_LAUNCH_MATRIX_WEIGHT_CACHE_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_WEIGHT_CACHE_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "core/plugin/ir.h"
#include "sim/launch.h"

namespace cardless::launch {

// Weights as the microkernels want them, kept from one call to the next. It
// saves time and changes no result. Thread-safe.
class WeightCache {
 public:
  // With the view itself, all that the packed bytes depend on.
  struct Format {
    enum Role : uint8_t { kRows, kPanels, kWinograd };

    bool operator==(const Format&) const = default;

    Role role;
    CardlessDtype dtype;
    int64_t slices;
    // How the view is taken for a matrix.
    bool is_first_factor;
    int64_t rows;
    int64_t columns;
  };

  explicit WeightCache(int64_t capacity_bytes) : capacity_(capacity_bytes) {}

  // Null at the first sight of a view since it was written, since weights in
  // training are used once, and null if there is no room.
  std::shared_ptr<const std::byte> Get(
      const sim::Operand& view, Format format, int64_t bytes,
      absl::FunctionRef<void(std::byte*)> pack);

  // Has to be told of every launch that runs.
  void NoteWrites(const sim::Launch& launch);
  void Forget(sim::AllocationId allocation);

  int64_t bytes() const;

 private:
  struct Entry {
    sim::Operand view;
    Format format;
    uint64_t last_use = 0;
    std::shared_ptr<const std::byte> packed;
    int64_t bytes = 0;
  };

  Entry& Find(const sim::Operand& view, Format format);
  bool MakeRoom(int64_t bytes, uint64_t unused_since);
  void EraseIf(std::vector<Entry>& entries,
               absl::FunctionRef<bool(const Entry&)> erases);

  const int64_t capacity_;
  mutable std::mutex mutex_;
  absl::flat_hash_map<sim::AllocationId, std::vector<Entry>> entries_;
  std::atomic<bool> is_empty_ = true;  // Spares small ops the lock.
  int64_t bytes_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_WEIGHT_CACHE_H_
