#ifndef CARDLESS_CORE_LAUNCH_FUSION_ROW_PASSES_H_
#define CARDLESS_CORE_LAUNCH_FUSION_ROW_PASSES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/launch/footprint.h"
#include "sim/launch.h"

namespace cardless::launch {

// A reduction along rows, and the reductions and maps after it that work on the
// same rows, as in softmax and the norms. All run on a few rows before the
// next few, which are so fetched once. Each keeps its own code.
class RowPasses {
 public:
  // Nothing unless `first` can begin such a series.
  static std::optional<RowPasses> Begin(const sim::Launch& first);

  // False if `next`, which directly follows the last, has to wait for all rows.
  bool Add(const sim::Launch& next);
  std::span<const sim::Launch* const> launches() const { return launches_; }

  void Run(sim::ThreadPool& pool) const;

 private:
  // The memory that an operand has for the first row, and for all.
  struct Strip {
    Footprint all;
    int64_t row_bytes;
    int64_t pitch;  // 0 if its rows are not evenly spaced.
    bool is_written;
  };

  class Sweep;

  RowPasses(int64_t rows, int64_t length) : rows_(rows), length_(length) {}
  std::optional<Strip> StripOf(const sim::Operand& view) const;

  int64_t rows_;
  int64_t length_;
  std::vector<const sim::Launch*> launches_;
  std::vector<Strip> strips_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_FUSION_ROW_PASSES_H_
