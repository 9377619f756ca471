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
    std::memset(dense.FromRow(row).data - sizeof(uint32_t), 0,
                sizeof(uint32_t));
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
  ClearUnusedLanes(to + columns.count / panel_columns() * PanelBytes(slice),
                   slice, columns.count % panel_columns());
  if (config_.k_group == 1)
    return b.Gather(native_, slice, columns,
                    {to, config_.b, panel_columns(), panel_columns()});
  const bool has_words = b.IsMovedTransposed(native_, kCardlessF32) ||
                         (b.rows.is_contiguous() && b.columns.stride() != 1);
  if (!has_words && b.dtype == config_.b)
    return b.GatherWords(config_, slice, columns, PanelsOfWords(to));
  for (int64_t at = columns.begin; at < columns.end();
       at += panel_columns(), to += PanelBytes(slice)) {
    const Range part = {at, std::min(panel_columns(), columns.end() - at)};
    has_words ? TransposeWords(to, b, slice, part)
              : CastAndInterleave(to, b, slice, part);
  }
}

// The rest of the last vector of each row is cleared, because a stray denormal
// there would be slow.
void Packer::ClearUnusedLanes(std::byte* panel, Range slice,
                              int64_t columns) const {
  const int64_t lanes = native_.register_bytes / word_bytes_;
  if (columns % lanes == 0) return;
  std::byte zeros[kCardlessVectorBytes] = {};
  const Dtype word = LaneType(config_.a);
  native_.convert({panel + columns / lanes * native_.register_bytes, word, 1,
                   panel_columns()},
                  {zeros, word}, Steps(slice), lanes);
}

// Packs a B that is contiguous along K. Its words are already formed, unless
// they straddle two runs or need a cast.
void Packer::TransposeWords(std::byte* panel, const Matrix& b, Range slice,
                            Range columns) const {
  const Scratch scratch;
  Grid to = {panel, kCardlessI32, 1, panel_columns()};
  if (b.dtype == config_.b && b.rows.is_one_run() && b.columns.is_one_run()) {
    const int64_t words = slice.count / config_.k_group;
    native_.transpose_words(
        to, {b.At(slice.begin, columns.begin), b.dtype, 1, b.columns.stride()},
        columns.count, words);
    slice = {slice.begin + words * config_.k_group,
             slice.count % config_.k_group};
    if (slice.count == 0) return;
    to.data += words * word_bytes_ * panel_columns();
  }
  std::byte* staged = Scratch::Take(PanelBytes(slice));
  GatherWords(staged, config_.b, b.Transposed(), columns, slice);
  native_.transpose_words(to, {staged, kCardlessI32, 1, Steps(slice)},
                          columns.count, Steps(slice));
}

void Packer::CastAndInterleave(std::byte* panel, const Matrix& b, Range slice,
                               Range columns) const {
  const Scratch scratch;
  std::byte* staged = Scratch::Take(PanelBytes(slice));
  b.Gather(native_, slice, columns,
           Panels::Dense(staged, config_.b, panel_columns()));
  config_.interleave({panel, kCardlessI32, 1, panel_columns()},
                     {staged, config_.b, 1, panel_columns()}, slice.count,
                     columns.count);
}

}  // namespace cardless::launch
