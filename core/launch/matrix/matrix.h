// Tensors seen as matrices whose row and column indices each span several
// dimensions, and copies between such matrices and dense blocks.

#ifndef CARDLESS_CORE_LAUNCH_MATRIX_MATRIX_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_MATRIX_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/launch/native.h"
#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::launch {

// A group of dimensions with one linear index. Offsets count elements.
class Axis {
 public:
  Axis() : Axis({}, {}) {}
  // The dimensions are given outermost first, as a tensor has them.
  Axis(std::span<const int64_t> sizes, std::span<const int64_t> strides);

  // Returns the axis that repeats this one at each index of `outer`.
  Axis Inside(const Axis& outer) const;

  int64_t size() const { return size_; }
  // A run is a stretch of indices that are evenly spaced in memory.
  int64_t run_length() const { return sizes_[0]; }
  int64_t stride() const { return strides_[0]; }
  bool is_one_run() const { return sizes_.size() == 1; }
  bool is_contiguous() const { return is_one_run() && stride() == 1; }

  // These list the merged dimensions, innermost first.
  const sim::Dims& sizes() const { return sizes_; }
  const sim::Dims& strides() const { return strides_; }

  int64_t Offset(int64_t index) const;
  void Offsets(int64_t begin, int64_t count, int64_t* offsets) const;

 private:
  // Adds a dimension outside the others.
  void Extend(int64_t size, int64_t stride);

  int64_t size_ = 1;
  sim::Dims sizes_;  // It is never empty.
  sim::Dims strides_;
};

struct Range {
  int64_t end() const { return begin + count; }

  int64_t begin;
  int64_t count;
};

// Splits [0, total) as evenly as possible into `parts` ranges at multiples of
// `unit`, and returns range `index`.
Range Part(int64_t total, int64_t unit, int64_t parts, int64_t index);

// A dense block, cut into panels of `panel_columns` that lie one after another.
struct Panels {
  // Returns a single panel whose rows are `pitch` elements apart.
  static Panels Dense(std::byte* data, Dtype dtype, int64_t pitch) {
    return {data, dtype, INT64_MAX, pitch};
  }
  int64_t row_bytes() const { return row_stride * SizeOf(dtype); }
  Panels FromRow(int64_t row) const {
    return {data + row * row_bytes(), dtype, panel_columns, row_stride};
  }

  std::byte* data;
  Dtype dtype;
  int64_t panel_columns;
  int64_t row_stride;  // The distance between two rows of a panel.
};

struct Matrix {
  std::byte* At(int64_t row, int64_t column) const {
    return data + (rows.Offset(row) + columns.Offset(column)) * SizeOf(dtype);
  }

  Matrix Transposed() const { return {data, dtype, columns, rows}; }

  void Gather(const NativeKernels& native, Range row_range, Range column_range,
              const Panels& to) const;
  void Scatter(const NativeKernels& native, Range row_range, Range column_range,
               const Panels& from) const;
  // Gathers to panels of words, each of which holds `config.k_group` rows.
  void GatherWords(const GemmConfig& config, Range row_range,
                   Range column_range, const Panels& to) const;

  // Returns whether a move to or from a dense block is faster by transposing
  // squares than by copying rows.
  bool IsMovedTransposed(const NativeKernels& native, Dtype dense) const;
  // Estimates the cycles that such a move takes for each element.
  double MoveCost(const NativeKernels& native, Dtype dense) const;

  std::byte* data;
  Dtype dtype;
  const Axis& rows;
  const Axis& columns;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_MATRIX_H_
