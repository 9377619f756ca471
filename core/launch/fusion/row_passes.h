#ifndef CARDLESS_CORE_LAUNCH_FUSION_ROW_PASSES_H_
#define CARDLESS_CORE_LAUNCH_FUSION_ROW_PASSES_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/launch/footprint.h"
#include "sim/launch.h"

namespace cardless::launch {

// A reduction along rows, together with the later reductions and maps on the
// same rows, as in a norm that a program composes from operators. All the
// passes run on a few rows before any runs on the next few, so each row is read
// from memory once. Each pass keeps its own machine code.
class RowPasses {
 public:
  // Returns nullopt unless `first` can begin such a series.
  static std::optional<RowPasses> Begin(const sim::Launch& first);

  // Appends `next`, which directly follows the last pass. Returns false if it
  // cannot run until all rows are done, or shares no rows with the others.
  bool Add(const sim::Launch& next);
  std::span<const sim::Launch* const> launches() const { return launches_; }

  void Run(sim::ThreadPool& pool) const;

 private:
  // The memory that an operand covers in all rows, and the size of one row's
  // part.
  struct Strip {
    Footprint all;
    int64_t row_bytes;
    int64_t pitch;  // It is 0 if the rows are not evenly spaced.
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
