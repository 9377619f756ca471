#include "core/triton/casts.h"

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/triton/elementwise.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

int WidthOf(Dtype dtype) {
  return dtype == kCardlessBool ? 1 : 8 * SizeOf(dtype);
}

// `tile` has F32 or F64, and `dtype` is I32 or I64.
Tile SaturatingCast(Graph& graph, const Tile& tile, Dtype dtype) {
  const double limit = std::ldexp(1, WidthOf(dtype) - 1);
  const int64_t greatest =
      std::numeric_limits<int64_t>::max() >> (64 - WidthOf(dtype));
  // The comparison is false for a NaN too.
  const Tile fits = MapWith(graph, "lt", tile, limit);
  const Tile safe = Choose(graph, fits, MapWith(graph, "max", tile, -limit),
                           Constant(graph, tile.dtype, 0));
  return Choose(graph,
                Map(graph, "le", {Constant(graph, tile.dtype, limit), tile}),
                Constant(graph, dtype, greatest), Convert(graph, safe, dtype));
}

Tile FromFloat8(Graph& graph, const Tile& tile) {
  const Tile code = Convert(graph, tile.As(kCardlessU8), kCardlessI32);
  if (tile.dtype == kCardlessF8E4M3)
    return Map(graph, "decode e4m3", {code}).As(kCardlessF32);
  // E5M2 is the upper half of a float16.
  return Convert(graph, MapWith(graph, "mul", code, 256), kCardlessI16)
      .As(kCardlessF16);
}

Tile ToFloat8(Graph& graph, const Tile& tile, Dtype dtype) {
  const Tile code =
      Map(graph, dtype == kCardlessF8E4M3 ? "encode e4m3" : "encode e5m2",
          {Convert(graph, tile, kCardlessF32).Bits()});
  return Convert(graph, code, kCardlessI8).As(dtype);
}

}  // namespace

Tile ResizeInteger(Graph& graph, const Tile& tile, Dtype dtype, Sign sign) {
  Require(Contains(kBools | kIntegers, tile.dtype), "an integer");
  if (dtype == tile.dtype) return tile;
  if (dtype == kCardlessBool)
    return Convert(graph, MapWith(graph, "and", tile, 1), dtype);
  if (tile.dtype == kCardlessI8 && sign == Sign::kUnsigned)
    return Convert(graph, tile.As(kCardlessU8), dtype);
  Tile result = Convert(graph, tile, dtype);
  if (tile.dtype == kCardlessBool)
    return sign == Sign::kSigned ? Map(graph, "neg", {result}) : result;
  if (sign == Sign::kSigned || WidthOf(dtype) < WidthOf(tile.dtype))
    return result;
  return MapWith(graph, "and", result, (int64_t{1} << WidthOf(tile.dtype)) - 1);
}

Tile ClampToRange(Graph& graph, const Tile& tile, Dtype dtype, Sign sign) {
  if (WidthOf(dtype) == 64) return tile;
  const int64_t count = int64_t{1} << WidthOf(dtype);
  const int64_t least = sign == Sign::kSigned ? -count / 2 : 0;
  // Only a double holds both bounds of 32 bits.
  const Tile wide =
      !IsFloat(tile.dtype)
          ? tile
          : Convert(graph, tile,
                    WidthOf(dtype) == 32 ? kCardlessF64 : kCardlessF32);
  return MapWith(graph, "min", MapWith(graph, "max", wide, least),
                 least + count - 1);
}

Tile IntegerToFloat(Graph& graph, const Tile& tile, Dtype dtype, Sign sign) {
  if (sign == Sign::kSigned && tile.dtype != kCardlessBool)
    return Convert(graph, tile, dtype);
  if (tile.dtype != kCardlessI64) {
    const Dtype wider =
        tile.dtype == kCardlessI32 ? kCardlessI64 : kCardlessI32;
    return Convert(graph, ResizeInteger(graph, tile, wider, sign), dtype);
  }
  // A value of 2^63 or more is halved. Its lowest bit is kept, for the
  // rounding.
  const Dtype lanes = LaneType(dtype);
  const Tile halved = Convert(
      graph,
      Map(graph, "or",
          {MapWith(graph, "shru", tile, 1), MapWith(graph, "and", tile, 1)}),
      lanes);
  return Convert(
      graph,
      Choose(graph, MapWith(graph, "lt", tile, 0),
             Map(graph, "add", {halved, halved}), Convert(graph, tile, lanes)),
      dtype);
}

Tile FloatToInteger(Graph& graph, const Tile& tile, Dtype dtype, Sign sign) {
  Require(IsFloat(tile.dtype), "a float");
  const Tile wide = Convert(graph, tile, LaneType(tile.dtype));
  if (sign == Sign::kSigned || SizeOf(dtype) < 4) {
    return ResizeInteger(graph, SaturatingCast(graph, wide, LaneType(dtype)),
                         dtype, Sign::kSigned);
  }
  const Tile low =
      SaturatingCast(graph, MapWith(graph, "fmax", wide, 0), kCardlessI64);
  if (dtype == kCardlessI32)
    return Convert(graph, ClampToRange(graph, low, dtype, sign), dtype);
  const Tile high =
      SaturatingCast(graph, MapWith(graph, "sub", wide, 0x1p63), dtype);
  return Choose(
      graph, Map(graph, "le", {Constant(graph, wide.dtype, 0x1p63), wide}),
      MapWith(graph, "xor", high, std::numeric_limits<int64_t>::min()), low);
}

Tile FloatToFloat(Graph& graph, const Tile& tile, Dtype dtype, bool truncates) {
  if (tile.dtype == dtype) return tile;
  if (Contains(kFloat8s, tile.dtype))
    return FloatToFloat(graph, FromFloat8(graph, tile), dtype, truncates);
  Tile nearest = Contains(kFloat8s, dtype) ? ToFloat8(graph, tile, dtype)
                                           : Convert(graph, tile, dtype);
  if (!truncates) return nearest;
  // Where the nearest value is further from zero, the one before it is taken.
  const Dtype lanes = LaneType(tile.dtype);
  const Tile is_above =
      Map(graph, "lt",
          {Map(graph, "abs", {Convert(graph, tile, lanes)}),
           Map(graph, "abs", {FloatToFloat(graph, nearest, lanes)})});
  const Tile bits = nearest.Bits();
  return Map(graph, "sub", {bits, Convert(graph, is_above, bits.dtype)})
      .As(dtype);
}

Tile Choose(Graph& graph, const Tile& condition, const Tile& a, const Tile& b) {
  Require(a.dtype == b.dtype, "operands of one type");
  if (a.element_bytes() >= 4) return Map(graph, "select", {condition, a, b});
  return Map(graph, "select", {condition, a.Bits(), b.Bits()}).As(a.dtype);
}

}  // namespace cardless::triton
