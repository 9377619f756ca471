#include "core/triton/copier.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

namespace cardless::triton {
namespace {

// A copy within one dtype moves bits, which also serves float8.
Dtype MovedAs(const Tile& tile, const Tile& other) {
  return tile.dtype == other.dtype ? tile.Bits().dtype : tile.dtype;
}

launch::Grid GridOf(const Cursor& cursor, Dtype dtype, int64_t shift) {
  const int log_size = std::countr_zero<unsigned>(SizeOf(dtype));
  return {cursor.data + shift, dtype, cursor.stride >> log_size,
          cursor.row_stride >> log_size};
}

}  // namespace

Copier::Copier(const Tile& to, const Tile& from,
               const launch::Compiler& compiler)
    : nest_(std::array{to, from}),
      to_dtype_(MovedAs(to, from)),
      from_dtype_(MovedAs(from, to)),
      native_(compiler.native()) {}

void Copier::operator()(Frame& frame, int64_t to_shift,
                        int64_t from_shift) const {
  nest_.ForEachBlock(
      frame.memory, [&](const Cursor* at, int64_t rows, int64_t columns) {
        native_.convert(GridOf(at[0], to_dtype_, to_shift),
                        GridOf(at[1], from_dtype_, from_shift), rows, columns);
      });
}

Step CopyStep(const Tile& to, const Tile& from,
              const launch::Compiler& compiler) {
  const int64_t target = to.offset;
  const int64_t source = from.offset;
  if (to.elements() == 1) {
    Step step;
    VisitDtype(MovedAs(to, from), [&]<typename To>() {
      VisitDtype(MovedAs(from, to), [&]<typename From>() {
        step = [=](Frame& frame) {
          frame.At<To>(target) = CastElement<To>(frame.At<From>(source));
        };
      });
    });
    return step;
  }
  if (to.dtype != from.dtype || !to.is_dense() || !from.is_dense())
    return Copier(to, from, compiler);
  // The result may have taken the memory of its input.
  if (target == source) return [](Frame&) {};
  return [=, bytes = to.elements() * to.element_bytes()](Frame& frame) {
    std::memcpy(frame.memory + target, frame.memory + source, bytes);
  };
}

}  // namespace cardless::triton
