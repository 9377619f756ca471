// Splits a GEMM's rows into tiles, and holds the microkernels for those tiles.

#ifndef CARDLESS_CORE_LAUNCH_MATRIX_MICROKERNELS_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_MICROKERNELS_H_

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/matrix/matrix.h"
#include "jit/ir/microkernel.h"
#include "sim/bytes.h"

namespace cardless::launch {

// Splits each run of rows into the fewest tiles, with heights that differ by at
// most one. A last tile of one or two rows would have too few independent
// accumulators to hide the latency of a multiply-add.
class RowTiles {
 public:
  RowTiles(int64_t rows, int64_t run_length, int64_t max_height)
      : run_length_(run_length),
        per_run_(sim::CeilDiv(run_length, max_height)),
        count_(rows / run_length * per_run_),
        height_(run_length / per_run_),
        taller_(run_length % per_run_) {}

  int64_t count() const { return count_; }
  Range Rows(Range tiles) const {
    return {Begin(tiles.begin), Begin(tiles.end()) - Begin(tiles.begin)};
  }
  Range operator[](int64_t tile) const { return Rows({tile, 1}); }
  // Returns the one or two heights that occur.
  Range heights() const { return {height_, taller_ == 0 ? 1 : 2}; }

 private:
  int64_t Begin(int64_t tile) const {
    const int64_t run = tile <= per_run_ ? 0 : tile / per_run_;
    tile -= run * per_run_;
    return run * run_length_ + tile * height_ + std::min(tile, taller_);
  }

  int64_t run_length_;
  int64_t per_run_;
  int64_t count_;
  int64_t height_;
  int64_t taller_;
};

// Splits columns into panels. No panel crosses from one run of columns into the
// next, so the last of each run may be narrow.
class ColumnPanels {
 public:
  ColumnPanels(int64_t columns, int64_t run_length, int64_t width)
      : run_length_(run_length),
        width_(width),
        per_run_(sim::CeilDiv(run_length, width)),
        count_(columns / run_length * per_run_) {}

  int64_t count() const { return count_; }
  int64_t run_length() const { return run_length_; }
  Range Columns(Range panels) const {
    return {Begin(panels.begin), Begin(panels.end()) - Begin(panels.begin)};
  }

 private:
  int64_t Begin(int64_t panel) const {
    return panel / per_run_ * run_length_ + panel % per_run_ * width_;
  }

  int64_t run_length_;
  int64_t width_;
  int64_t per_run_;
  int64_t count_;
};

// The microkernels for the tiles of one GEMM.
class Microkernels {
 public:
  // Gets the variants of the tile `full` that runs of `columns` columns
  // need. `heights` comes from RowTiles.
  absl::Status Compile(Compiler& compiler, jit::GemmTile full, Range heights,
                       int64_t columns, std::string_view op);

  void Run(int64_t rows, const jit::GemmArguments& arguments) const {
    kernels_[rows - least_height_][arguments.columns < panel_columns_].function(
        &arguments);
  }

 private:
  int64_t least_height_ = 0;
  int panel_columns_ = 0;
  // The first index is the height above `least_height_`, and the second is
  // whether the tile is narrower than a panel.
  Microkernel<jit::GemmFunction> kernels_[2][2];
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_MICROKERNELS_H_
