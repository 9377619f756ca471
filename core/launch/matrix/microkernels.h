#ifndef CARDLESS_CORE_LAUNCH_MATRIX_MICROKERNELS_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_MICROKERNELS_H_

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/matrix/matrix.h"
#include "jit/gemm_emitter.h"
#include "sim/bytes.h"

namespace cardless::launch {

// Rows, cut into the fewest tiles, whose heights differ by at most one. A tile
// of one or two rows would wait for its own sums.
class RowTiles {
 public:
  explicit RowTiles(int64_t rows)
      : count_(sim::CeilDiv(rows, jit::kGemmRows)),
        height_(rows / count_),
        taller_(rows % count_) {}

  int64_t count() const { return count_; }
  Range Rows(Range tiles) const {
    return {Begin(tiles.begin), Begin(tiles.end()) - Begin(tiles.begin)};
  }
  Range operator[](int64_t tile) const { return Rows({tile, 1}); }
  // The heights that occur.
  Range heights() const { return {height_, taller_ == 0 ? 1 : 2}; }

 private:
  int64_t Begin(int64_t tile) const {
    return tile * height_ + std::min(tile, taller_);
  }

  int64_t count_;
  int64_t height_;
  int64_t taller_;
};

// The microkernels for the tiles of one product.
class Microkernels {
 public:
  // Of `kind`, for all `heights`. A last, narrow panel of B is always packed.
  absl::Status Compile(Compiler& compiler, jit::GemmTile kind, Range heights,
                       int64_t columns, std::string_view op);

  void Run(int64_t rows, const jit::GemmArguments& arguments) const {
    kernels_[rows - 1][arguments.columns < panel_columns_].function(&arguments);
  }

 private:
  int panel_columns_ = 0;
  // By height, and by whether the tile is short of columns.
  Microkernel<jit::GemmFunction> kernels_[jit::kGemmRows][2];
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_MICROKERNELS_H_
