#include "core/launch/matrix/matrix.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sim/bytes.h"

namespace cardless::launch {
namespace {

// This many rows are copied together. More would evict each other from the
// cache when their stride is a power of two.
constexpr int64_t kRowsAtOnce = 64;

// Calls `visit(at, count)` for each run within `range`, cut also at multiples
// of `cut`. `at` counts from the start of the range.
void ForEachRun(const Axis& axis, Range range, int64_t cut, auto visit) {
  int64_t left_in_run = axis.run_length() - range.begin % axis.run_length();
  int64_t left_to_cut = cut;
  for (int64_t at = 0; at < range.count;) {
    const int64_t count =
        std::min({left_in_run, left_to_cut, range.count - at});
    visit(at, count);
    at += count;
    left_in_run =
        count == left_in_run ? axis.run_length() : left_in_run - count;
    left_to_cut = count == left_to_cut ? cut : left_to_cut - count;
  }
}

Grid PanelGrid(const Panels& panels, int64_t rows, int64_t row,
               int64_t column) {
  const int64_t panel = column / panels.panel_columns;
  const int64_t offset =
      (panel * rows + row) * panels.row_stride + column % panels.panel_columns;
  return {panels.data + offset * SizeOf(panels.dtype), panels.dtype, 1,
          panels.row_stride};
}

// Calls `move(dense, strided, rows, columns)` for blocks that cover the ranges.
void ForEachPiece(const Matrix& matrix, Range rows, Range columns,
                  const Panels& panels, auto move) {
  int64_t offsets[kRowsAtOnce];
  for (int64_t row = 0; row < rows.count; row += kRowsAtOnce) {
    const int64_t row_count = std::min(kRowsAtOnce, rows.count - row);
    matrix.rows.Offsets(rows.begin + row, row_count, offsets);
    ForEachRun(matrix.columns, columns, panels.panel_columns,
               [&](int64_t column, int64_t count) {
                 const Grid strided = {matrix.At(0, columns.begin + column),
                                       matrix.dtype, matrix.columns.stride(), 0,
                                       offsets};
                 move(PanelGrid(panels, rows.count, row, column), strided,
                      row_count, count);
               });
  }
}

void GatherTransposed(const NativeKernels& native, const Matrix& matrix,
                      Range rows, Range columns, const Panels& to) {
  int64_t offsets[kRowsAtOnce];
  for (int64_t column = 0; column < columns.count;) {
    const int64_t column_count =
        std::min({kRowsAtOnce, columns.count - column,
                  to.panel_columns - column % to.panel_columns});
    matrix.columns.Offsets(columns.begin + column, column_count, offsets);
    ForEachRun(matrix.rows, rows, rows.count, [&](int64_t row, int64_t count) {
      native.transpose(
          PanelGrid(to, rows.count, row, column),
          {matrix.At(rows.begin + row, 0), matrix.dtype, 1, 0, offsets},
          column_count, count);
    });
    column += column_count;
  }
}

}  // namespace

Range Part(int64_t total, int64_t unit, int64_t parts, int64_t index) {
  const int64_t units = sim::CeilDiv(total, unit);
  const int64_t begin = units * index / parts * unit;
  return {begin, std::min(total, units * (index + 1) / parts * unit) - begin};
}

Axis::Axis(std::span<const int64_t> sizes, std::span<const int64_t> strides) {
  for (size_t dim = sizes.size(); dim-- > 0;) {
    size_ *= sizes[dim];
    if (sizes[dim] == 1) continue;
    if (!sizes_.empty() && strides[dim] == strides_.back() * sizes_.back()) {
      sizes_.back() *= sizes[dim];
    } else {
      sizes_.push_back(sizes[dim]);
      strides_.push_back(strides[dim]);
    }
  }
  if (size_ <= 1) {
    sizes_ = {1};
    strides_ = {1};
  }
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
  ForEachRun(*this, {begin, count}, count, [&](int64_t at, int64_t length) {
    const int64_t first = Offset(begin + at);
    for (int64_t i = 0; i < length; ++i) offsets[at + i] = first + i * stride();
  });
}

void Matrix::Gather(const NativeKernels& native, Range row_range,
                    Range column_range, const Panels& to) const {
  constexpr int64_t kLongRun = 8;
  const bool along_columns =
      columns.stride() <= 1 &&
      columns.run_length() >= std::min(kLongRun, rows.run_length());
  if (Contains(kWideFloats, to.dtype) && !along_columns && rows.stride() == 1 &&
      rows.run_length() >= kLongRun) {
    return GatherTransposed(native, *this, row_range, column_range, to);
  }
  ForEachPiece(*this, row_range, column_range, to, native.convert);
}

void Matrix::Scatter(const NativeKernels& native, Range row_range,
                     Range column_range, const Panels& from) const {
  ForEachPiece(*this, row_range, column_range, from,
               [&](const Grid& dense, const Grid& strided, int64_t row_count,
                   int64_t column_count) {
                 native.convert(strided, dense, row_count, column_count);
               });
}

}  // namespace cardless::launch
