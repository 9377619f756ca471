#include "core/launch/matrix/packing.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "core/launch/scratch.h"

namespace cardless::launch {

void Packer::GatherWords(std::byte* to, Dtype dtype, const Matrix& from,
                         Range rows, Range slice) const {
  const Panels dense = Panels::Dense(to, dtype, Steps(slice) * config_.k_group);
  for (int64_t row = 1; slice.count % config_.k_group != 0 && row <= rows.count;
       ++row) {
    std::memset(dense.FromRow(row).data - word_bytes_, 0, word_bytes_);
  }
  from.Gather(native_, rows, slice, dense);
}

void Packer::PackA(std::byte* to, const Matrix& a, Range rows,
                   Range slice) const {
  GatherWords(to, config_.a, a, rows, slice);
  if (!AddsOffsetTo(a)) return;
  for (uint32_t& word :
       std::span(reinterpret_cast<uint32_t*>(to), rows.count * Steps(slice)))
    word ^= 0x80808080;
}

void Packer::PackB(std::byte* to, const Matrix& b, Range slice,
                   Range columns) const {
  if (columns.count % panel_columns() != 0) {
    // The unused lanes are cleared, because a stray denormal there would be
    // slow.
    std::memset(to + columns.count / panel_columns() * PanelBytes(slice), 0,
                PanelBytes(slice));
  }
  if (config_.k_group == 1)
    return b.Gather(native_, slice, columns,
                    {to, config_.b, panel_columns(), panel_columns()});
  for (int64_t at = columns.begin; at < columns.end();
       at += panel_columns(), to += PanelBytes(slice)) {
    PackPanelOfWords(to, b, slice,
                     {at, std::min(panel_columns(), columns.end() - at)});
  }
}

void Packer::PackPanelOfWords(std::byte* to, const Matrix& b, Range slice,
                              Range columns) const {
  const Scratch scratch;
  std::byte* staged = Scratch::Take(PanelBytes(slice));
  const int64_t steps = Steps(slice);
  if (b.rows.stride() == 1 && b.columns.stride() != 1) {
    // B is contiguous along K, so its words are already formed, and can be
    // transposed as if they were floats.
    GatherWords(staged, config_.b, b.Transposed(), columns, slice);
    return native_.transpose({to, kCardlessF32, 1, panel_columns()},
                             {staged, kCardlessF32, 1, steps}, columns.count,
                             steps);
  }
  if (columns.count < panel_columns() || slice.count % config_.k_group != 0)
    std::memset(staged, 0, PanelBytes(slice));
  b.Gather(native_, slice, columns,
           Panels::Dense(staged, config_.b, panel_columns()));
  config_.interleave(to, staged, steps, panel_columns());
}

}  // namespace cardless::launch
