#include "core/launch/matrix/packing.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/launch/scratch.h"

namespace cardless::launch {

Packer::Packer(const NativeKernels& native, CardlessIsa isa,
               const jit::GemmTile& kind)
    : native_(native),
      a_(kind.a),
      b_(kind.b_in_place ? kind.a : kind.b),
      values_per_step_(kind.values_per_step()),
      word_bytes_(SizeOf(kind.sum_type())),
      panel_columns_(jit::GemmPanelBytes(isa) / word_bytes_) {}

void Packer::GatherWords(std::byte* to, Dtype dtype, const Matrix& from,
                         Range rows, Range slice) const {
  const Panels dense =
      Panels::Dense(to, dtype, Steps(slice) * values_per_step_);
  for (int64_t row = 1;
       slice.count % values_per_step_ != 0 && row <= rows.count; ++row) {
    std::memset(dense.FromRow(row).data - word_bytes_, 0, word_bytes_);
  }
  from.Gather(native_, rows, slice, dense);
}

void Packer::PackA(std::byte* to, const Matrix& a, Range rows,
                   Range slice) const {
  GatherWords(to, a_, a, rows, slice);
  if (!AddsOffsetTo(a)) return;
  for (uint32_t& word :
       std::span(reinterpret_cast<uint32_t*>(to), rows.count * Steps(slice)))
    word ^= 0x80808080;
}

void Packer::PackB(std::byte* to, const Matrix& b, Range slice,
                   Range columns) const {
  if (columns.count % panel_columns_ != 0) {
    // Whatever was in the unused lanes might be denormal, and so slow.
    std::memset(to + columns.count / panel_columns_ * PanelBytes(slice), 0,
                PanelBytes(slice));
  }
  if (values_per_step_ == 1)
    return b.Gather(native_, slice, columns,
                    {to, b_, panel_columns_, panel_columns_});
  for (int64_t at = columns.begin; at < columns.end();
       at += panel_columns_, to += PanelBytes(slice)) {
    PackPanelOfWords(to, b, slice,
                     {at, std::min(panel_columns_, columns.end() - at)});
  }
}

void Packer::PackPanelOfWords(std::byte* to, const Matrix& b, Range slice,
                              Range columns) const {
  const Scratch scratch;
  std::byte* staged = Scratch::Take(PanelBytes(slice));
  const int64_t steps = Steps(slice);
  if (b.rows.stride() == 1 && b.columns.stride() != 1) {
    // The words are whole already, and move as floats would.
    GatherWords(staged, b_, b.Transposed(), columns, slice);
    return native_.transpose({to, kCardlessF32, 1, panel_columns_},
                             {staged, kCardlessF32, 1, steps}, columns.count,
                             steps);
  }
  if (columns.count < panel_columns_ || slice.count % values_per_step_ != 0)
    std::memset(staged, 0, PanelBytes(slice));
  b.Gather(native_, slice, columns, Panels::Dense(staged, b_, panel_columns_));
  native_.interleave(to, staged, SizeOf(b_), steps, panel_columns_);
}

}  // namespace cardless::launch
