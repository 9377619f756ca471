#include "core/launch/matrix/matrix.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sim/bytes.h"

namespace cardless::launch {
namespace {

// This many rows are copied together. More would evict each other from the
// cache when their stride is a power of two.
constexpr int64_t kRowsAtOnce = 64;

// Calls `visit(at, count, offset)` for each run within `range`, cut also at
// multiples of `cut`. `at` counts from the start of the range. The indices are
// counted off, because divisions are slow and a convolution's runs are short.
void ForEachRun(const Axis& axis, Range range, int64_t cut, auto visit) {
  const std::span<const int64_t> sizes = axis.sizes();
  const std::span<const int64_t> strides = axis.strides();
  sim::Dims storage(sizes.size());
  const std::span<int64_t> indices(storage);
  int64_t offset = 0;
  for (size_t dim = 0; int64_t& index : indices) {
    const bool carries = range.begin >= sizes[dim];
    index = carries ? range.begin % sizes[dim] : range.begin;
    range.begin = carries ? range.begin / sizes[dim] : 0;
    offset += index * strides[dim++];
  }
  int64_t left_to_cut = cut;
  for (int64_t at = 0; at < range.count;) {
    const int64_t count =
        std::min({sizes[0] - indices[0], left_to_cut, range.count - at});
    visit(at, count, offset);
    at += count;
    left_to_cut = count == left_to_cut ? cut : left_to_cut - count;
    indices[0] += count;
    offset += count * strides[0];
    for (size_t dim = 1;
         dim < sizes.size() && indices[dim - 1] == sizes[dim - 1]; ++dim) {
      indices[dim - 1] = 0;
      ++indices[dim];
      offset += strides[dim] - sizes[dim - 1] * strides[dim - 1];
    }
  }
}

Grid PanelGrid(const Panels& panels, int64_t rows, int64_t row,
               int64_t column) {
  const int64_t width = panels.panel_columns;
  const int64_t panel = column < width ? 0 : column / width;
  const int64_t offset =
      (panel * rows + row) * panels.row_stride + column - panel * width;
  return {panels.data + offset * SizeOf(panels.dtype), panels.dtype, 1,
          panels.row_stride};
}

// Calls `move(dense, strided, rows, columns)` for blocks that cover the ranges.
// One row of the panels holds `group` rows of the matrix.
void ForEachPiece(const Matrix& matrix, Range rows, Range columns,
                  const Panels& panels, int64_t group, auto move) {
  int64_t offsets[kRowsAtOnce];
  const int64_t panel_rows = sim::CeilDiv(rows.count, group);
  for (int64_t row = 0; row < rows.count; row += kRowsAtOnce) {
    const int64_t row_count = std::min(kRowsAtOnce, rows.count - row);
    const int64_t panel_row = row / group;
    matrix.rows.Offsets(rows.begin + row, row_count, offsets);
    ForEachRun(matrix.columns, columns, panels.panel_columns,
               [&](int64_t column, int64_t count, int64_t offset) {
                 const Grid strided = {
                     matrix.data + offset * SizeOf(matrix.dtype), matrix.dtype,
                     matrix.columns.stride(), 0, offsets};
                 move(PanelGrid(panels, panel_rows, panel_row, column), strided,
                      row_count, count);
               });
  }
}

// Works like ForEachPiece(), but each row of `strided` is a contiguous part of
// a column of the matrix.
void ForEachTransposedPiece(const Matrix& matrix, Range rows, Range columns,
                            const Panels& panels, auto move) {
  int64_t offsets[kRowsAtOnce];
  for (int64_t column = 0; column < columns.count;) {
    const int64_t column_count =
        std::min({kRowsAtOnce, columns.count - column,
                  panels.panel_columns - column % panels.panel_columns});
    matrix.columns.Offsets(columns.begin + column, column_count, offsets);
    ForEachRun(matrix.rows, rows, rows.count,
               [&](int64_t row, int64_t count, int64_t offset) {
                 move(PanelGrid(panels, rows.count, row, column),
                      Grid{matrix.data + offset * SizeOf(matrix.dtype),
                           matrix.dtype, 1, 0, offsets},
                      count, column_count);
               });
    column += column_count;
  }
}

// The two costs below are cycles for each element, as measured on recent cores
// with the data in L2.
double CostByRows(const Matrix& matrix, double lanes) {
  constexpr double kPerRun = 3;
  constexpr double kPerVector = 2;
  const auto stride = static_cast<double>(matrix.columns.stride());
  return kPerRun / static_cast<double>(matrix.columns.run_length()) +
         (stride <= 2 ? kPerVector * std::max(stride, 1.0) / lanes : 1);
}

double CostBySquares(const Matrix& matrix, double lanes) {
  constexpr double kPerVector = 7;
  const auto waste = [&](int64_t size) {
    const double vectors = static_cast<double>(size) / lanes;
    return std::ceil(vectors) / vectors;
  };
  return kPerVector / lanes * waste(matrix.rows.run_length()) *
         waste(matrix.columns.size());
}

double LanesFor(const NativeKernels& native, Dtype dtype) {
  return static_cast<double>(native.register_bytes) / SizeOf(LaneType(dtype));
}

}  // namespace

Range Part(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = sim::CeilDiv(total, unit);
  const int64_t begin = units * index / parts * unit;
  return {begin, std::min(total, units * (index + 1) / parts * unit) - begin};
}

Axis::Axis(std::span<const int64_t> sizes, std::span<const int64_t> strides)
    : sizes_{1}, strides_{1} {
  for (size_t dim = sizes.size(); dim-- > 0;) Extend(sizes[dim], strides[dim]);
}

Axis Axis::Inside(const Axis& outer) const {
  Axis both = *this;
  for (size_t dim = 0; dim < outer.sizes_.size(); ++dim)
    both.Extend(outer.sizes_[dim], outer.strides_[dim]);
  return both;
}

void Axis::Extend(int64_t size, int64_t stride) {
  if (size == 1 || size_ == 0) return;
  if (size == 0) {
    sizes_ = {1};
    strides_ = {1};
  } else if (size_ == 1) {
    sizes_[0] = size;
    strides_[0] = stride;
  } else if (stride == strides_.back() * sizes_.back()) {
    sizes_.back() *= size;
  } else {
    sizes_.push_back(size);
    strides_.push_back(stride);
  }
  size_ *= size;
}

int64_t Axis::Offset(int64_t index) const {
  int64_t offset = 0;
  size_t dim = 0;
  for (; index >= sizes_[dim] && dim + 1 < sizes_.size(); ++dim) {
    offset += index % sizes_[dim] * strides_[dim];
    index /= sizes_[dim];
  }
  return offset + index * strides_[dim];
}

void Axis::Offsets(int64_t begin, int64_t count, int64_t* offsets) const {
  const auto fill = [=, step = stride()](int64_t at, int64_t length,
                                         int64_t first) {
    for (int64_t i = 0; i < length; ++i) offsets[at + i] = first + i * step;
  };
  if (is_one_run()) return fill(0, count, begin * stride());
  ForEachRun(*this, {begin, count}, count, fill);
}

bool Matrix::IsMovedTransposed(const NativeKernels& native, Dtype dense) const {
  const double lanes = LanesFor(native, dense);
  return rows.stride() == 1 && !columns.is_contiguous() &&
         CanTranspose(dense, dtype) &&
         CostBySquares(*this, lanes) < CostByRows(*this, lanes);
}

double Matrix::MoveCost(const NativeKernels& native, Dtype dense) const {
  const double lanes = LanesFor(native, dense);
  return IsMovedTransposed(native, dense) ? CostBySquares(*this, lanes)
                                          : CostByRows(*this, lanes);
}

void Matrix::Gather(const NativeKernels& native, Range row_range,
                    Range column_range, const Panels& to) const {
  if (!IsMovedTransposed(native, to.dtype))
    return ForEachPiece(*this, row_range, column_range, to, 1, native.convert);
  ForEachTransposedPiece(*this, row_range, column_range, to,
                         [&](const Grid& dense, const Grid& strided,
                             int64_t row_count, int64_t column_count) {
                           native.transpose(dense, strided, column_count,
                                            row_count);
                         });
}

void Matrix::GatherWords(const GemmConfig& config, Range row_range,
                         Range column_range, const Panels& to) const {
  ForEachPiece(*this, row_range, column_range, to, config.k_group,
               config.interleave);
}

void Matrix::Scatter(const NativeKernels& native, Range row_range,
                     Range column_range, const Panels& from) const {
  const bool transposes = IsMovedTransposed(native, from.dtype);
  const auto move = [&](const Grid& dense, const Grid& strided,
                        int64_t row_count, int64_t column_count) {
    (transposes ? native.transpose : native.convert)(strided, dense, row_count,
                                                     column_count);
  };
  transposes
      ? ForEachTransposedPiece(*this, row_range, column_range, from, move)
      : ForEachPiece(*this, row_range, column_range, from, 1, move);
}

}  // namespace cardless::launch
