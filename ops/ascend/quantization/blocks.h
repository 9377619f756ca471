// Quantization in which each block of a matrix has its own scale. In the
// microscaling (MX) formats that scale is a power of two, stored as E8M0.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_BLOCKS_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_BLOCKS_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>

#include "ops/ascend/quantization/groups.h"
#include "ops/ascend/quantization/quantize.h"  // IWYU pragma: export

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr int64_t kMxBlock = 32;

inline int64_t BlockCount(int64_t length, int64_t block) {
  return (length + block - 1) / block;
}

// Blocks restart with each group of rows. Each group has room for a partial
// block, so the place of its scales follows from its first row alone. MX scales
// are stored in pairs, for which `pack` is 2.
inline int64_t FirstBlockOf(const GroupSpan& span, int64_t block, int pack) {
  return (span.begin / (block * pack) + span.group) * pack;
}

// Replaces each line[i] by combine(line[i], scales[(first + i) / block]).
[[gnu::always_inline]] inline void ScaleLine(float* line, int64_t length,
                                             Row<const float> scales,
                                             int64_t first, int64_t block,
                                             auto combine) {
  constexpr int kLanes = kLanesFor<float>;
  if (block == 1 && scales.stride == 1) {
    return ForEachVector<kLanes>(length, [=](int64_t i, auto... count) {
      StoreLanes(line + i,
                 combine(LoadLanes(line + i, count...),
                         LoadLanes(scales.data + first + i, count...)),
                 count...);
    });
  }
  for (int64_t begin = 0, j = first / block; begin < length; ++j) {
    const int64_t end = std::min(length, (j + 1) * block - first);
    const auto scale = scales[j] - Register<float>{};
    ForEachVector<kLanes>(end - begin, [=](int64_t i, auto... count) {
      float* const at = line + begin + i;
      StoreLanes(at, combine(LoadLanes(at, count...), scale), count...);
    });
    begin = end;
  }
}

// Cuts a contiguous float32 tensor [batch, rows, columns] into blocks. A table
// has an entry for each block, and may have unused entries at the end of a
// group, a row or a column.
struct Blocks {
  // Writes the largest magnitude in each block to `table`, and 0 to the unused
  // entries.
  Tensor FindMaxima(Call call, Tensor table, Tensor x, Tensor spans,
                    bool skips_non_finite = false) const {
    const int32_t most = skips_non_finite ? kInfinityBits - 1 : kMagnitudeBits;
    Launch(
        call,
        [*this, most](Run run, View<float> table, View<const float> x,
                      GroupSpans spans) {
          std::fill_n(table.data(), table.numel(), 0.F);
          ForEachRow(run, table, x, spans,
                     [&, length = x.size(2)](float* maxima, const float* row) {
                       RaiseMaxima(maxima, row, length, most);
                     });
        },
        Writes(table), Reads(x), Reads(spans));
    return table;
  }

  // Divides each block of `x` by its entry, or multiplies it. A division by 0
  // is left out, because that is the scale of a block of zeros.
  Tensor Scale(Call call, Tensor x, Tensor table, Tensor spans,
               bool divides) const {
    Launch(
        call,
        [*this, divides](Run run, View<float> x, View<const float> table,
                         GroupSpans spans) {
          ForEachRow(run, table, x, spans,
                     [&, length = x.size(2)](const float* scales, float* row) {
                       ScaleLine(row, length, {scales, 1}, 0, columns,
                                 [divides](auto value, auto scale) {
                                   if (!divides) return value * scale;
                                   return scale == 0 ? value : value / scale;
                                 });
                     });
        },
        Updates(x), Reads(table), Reads(spans));
    return x;
  }

  int64_t rows;
  int64_t columns;
  int pack = 1;  // See FirstBlockOf().

 private:
  // Calls `body` with each row of `x` and its row of `table`. The rows of one
  // block stay on one thread.
  void ForEachRow(Run run, auto table, auto x, GroupSpans spans,
                  auto body) const {
    if (x.numel() == 0) return;
    const int64_t width = x.size(2);
    const auto visit = [&](const GroupSpan& span) {
      const int64_t count = BlockCount(span.size(), rows);
      const int64_t first = FirstBlockOf(span, rows, pack);
      run.ForEach(x.size(0) * count, std::min(rows, span.size()) * width,
                  [&](int64_t i) {
                    const int64_t batch = i / count;
                    const int64_t begin = span.begin + i % count * rows;
                    auto* const entries =
                        table.data() +
                        (batch * table.size(1) + first + i % count) *
                            table.size(2);
                    auto* const matrix = x.data() + batch * x.size(1) * width;
                    for (int64_t row = begin;
                         row < std::min(begin + rows, span.end); ++row)
                      body(entries, matrix + row * width);
                  });
    };
    if (!spans) return visit({0, 0, x.size(1)});
    for (const GroupSpan& span : spans) visit(span);
  }

  // Magnitudes are compared as integers, so NaN is the largest. Those above
  // `most` count as 0.
  void RaiseMaxima(float* maxima, const float* row, int64_t length,
                   int32_t most) const {
    using Bits = Register<int32_t>;
    constexpr int kLanes = kLanesFor<float>;
    const auto greater = [](Bits a, Bits b) { return a > b ? a : b; };
    const auto load = [most](const float* from, auto... count) {
      const Bits bits =
          std::bit_cast<Bits>(LoadLanes(from, count...)) & kMagnitudeBits;
      return bits & (bits <= most);
    };
    if (columns == 1) {
      return ForEachVector<kLanes>(length, [=](int64_t i, auto... count) {
        const Bits bits =
            greater(load(maxima + i, count...), load(row + i, count...));
        StoreLanes(maxima + i, std::bit_cast<Register<float>>(bits), count...);
      });
    }
    for (int64_t begin = 0; begin < length; begin += columns, ++maxima) {
      Bits bits = Bits{} + std::bit_cast<int32_t>(*maxima);
      ForEachVector<kLanes>(
          std::min(columns, length - begin), [&](int64_t i, auto... count) {
            bits = greater(bits, load(row + begin + i, count...));
          });
      *maxima = std::bit_cast<float>(FoldLanes(bits, greater));
    }
  }
};

// Views a contiguous tensor as the three dimensions that Blocks takes.
inline Tensor Matrices(Call call, Tensor x) {
  if (x.rank() == 1) x = x.Unsqueeze(0);
  return call.Reshape(
      x, {x.sizes().First(x.rank() - 2).Product(), x.size(-2), x.size(-1)});
}

// In the formats with two levels of scales, this many values of a row share a
// scale of float32, on top of the scales of their MX blocks.
inline constexpr int64_t kOuterBlock = 512;

// Returns a contiguous copy in float32, which the caller may overwrite.
inline Tensor CopyInFloat32(Call call, Tensor x) {
  return call.Copy(call.Temporary(kCardlessF32, x.sizes()), x);
}

// MX blocks along one dimension of a tensor. Their scales have that dimension
// cut to the number of pairs of blocks, and a last one of size 2 for the pair.
class MxAxis {
 public:
  // `groups` may cut the dimension, unless it is the last.
  MxAxis(Call call, const Shape& sizes, int dim, int64_t block = kMxBlock,
         Tensor spans = {})
      : call_(call),
        sizes_(sizes),
        dim_(dim),
        block_(block),
        spans_(spans),
        pairs_(spans ? sizes[dim] / (2 * block) + spans.size(0)
                     : BlockCount(sizes[dim], 2 * block)) {}

  Shape ScaleSizes() const { return SizesWith({pairs_}) + Shape{2}; }

  // A table has an entry for each block, in the place of the dimension.
  Tensor Maxima(Tensor x) const {
    const Tensor table = call_.Temporary(kCardlessF32, SizesWith({2 * pairs_}));
    blocks().FindMaxima(call_, AroundAxis(table), AroundAxis(x), spans_);
    return table;
  }

  void Scale(Tensor x, Tensor table, bool divides) const {
    blocks().Scale(call_, AroundAxis(x), AroundAxis(table), spans_, divides);
  }

  // Stores a table of E8M0 codes as a result.
  Tensor Paired(int result, Tensor table) const {
    return call_.Copy(
        call_.Result(result, kCardlessU8, ScaleSizes()),
        call_.Reshape(table, SizesWith({pairs_, 2})).MoveLast(dim_ + 1));
  }

  // Returns the table of float32 that stored scales stand for.
  Tensor Unpaired(Tensor scales) const {
    Shape order;
    for (int dim = 0; dim < sizes_.size(); ++dim) {
      order.push_back(dim);
      if (dim == dim_) order.push_back(sizes_.size());
    }
    return call_.Reshape(Decoded(call_, elements::kE8M0, scales.Arrange(order)),
                         SizesWith({2 * pairs_}));
  }

 private:
  bool is_last() const { return dim_ == sizes_.size() - 1; }
  Blocks blocks() const {
    return is_last() ? Blocks{1, block_} : Blocks{block_, 1, 2};
  }

  Shape SizesWith(const Shape& middle) const {
    return sizes_.First(dim_) + middle + sizes_.From(dim_ + 1);
  }

  Tensor AroundAxis(Tensor tensor) const {
    const int64_t outer = sizes_.First(dim_).Product();
    const int64_t length = tensor.size(dim_);
    return call_.Reshape(
        tensor, is_last()
                    ? Shape{1, outer, length}
                    : Shape{outer, length, sizes_.From(dim_ + 1).Product()});
  }

  Call call_;
  Shape sizes_;
  int dim_;
  int64_t block_;
  Tensor spans_;
  int64_t pairs_;
};

// Returns the values of MX codes whose blocks run along `dim`, in float32.
inline Tensor DecodedMx(Call call, const ElementType& element, Tensor codes,
                        int dim, const char* scales_name, Tensor scales) {
  const Tensor values = Decoded(call, element, codes);
  const MxAxis axis(call, values.sizes(), dim);
  AcceptDtypes(call, scales_name, scales, kByteDtypes);
  AcceptShape(call, scales_name, scales, axis.ScaleSizes());
  axis.Scale(values, axis.Unpaired(scales), /*divides=*/false);
  return values;
}

// Gives a block's scale and its E8M0 code from the block's largest magnitude.
struct SharedScale : InFloat32<1> {
  static auto Apply(auto magnitude, auto least, auto target, auto rounds_up) {
    constexpr double kLeast = 0x1p-127;
    const auto ratio =
        Select(magnitude > 0, Max(magnitude, least), magnitude) / target;
    const auto below = Max(BinadeOf(ratio), kLeast);
    const auto scale =
        Select(ratio < std::numeric_limits<float>::infinity(),
               Select((rounds_up > 0) & (ratio > below), 2 * below, below),
               std::numeric_limits<float>::quiet_NaN());
    return std::array{scale, BiasedExponentOf(scale)};
  }
};

// Most operators return MX scales as uint8, but a few as float8_e8m0fnu.
inline std::array<Tensor, 2> WithTypedScales(Call call,
                                             std::array<Tensor, 2> results) {
  return {results[0], WithTrueDtype(call, results[1], elements::kE8M0)};
}

class MxQuantizer {
 public:
  // With `scale_alg` 0, a block's largest magnitude lands in the type's last
  // binade, and may saturate. With 1 and 2 it lands at or below the type's
  // greatest value, which `dst_type_max` replaces for 2.
  MxQuantizer(Call call, const Encoder& encoder, int64_t scale_alg = 0,
              double dst_type_max = 0, double least_maximum = 0)
      : call_(call),
        encoder_(encoder),
        rounds_up_(scale_alg != 0),
        target_(encoder.element.greatest),
        least_maximum_(least_maximum) {
    AcceptRange(call, "scale_alg", scale_alg, 0, 2);
    call.Check(dst_type_max >= 0, "`dst_type_max` is ", dst_type_max,
               ", but may not be negative");
    if (scale_alg == 0) target_ = __builtin_ldexp(1, __builtin_ilogb(target_));
    if (scale_alg == 2 && dst_type_max > 0) target_ = dst_type_max;
  }

  static Encoder AcceptEncoder(Call call, int64_t dst_type, Text round_mode) {
    return {AcceptElementType(call, "dst_type", dst_type,
                              {elements::kE2M1, elements::kE1M2,
                               elements::kE4M3, elements::kE5M2}),
            AcceptRounding(call, round_mode)};
  }

  // Turns a table of maxima into one of scales, and returns their codes.
  Tensor ChooseScales(Tensor table) const {
    const Tensor codes = call_.Temporary(kCardlessF32, table.sizes());
    Map<SharedScale>(call_, {table, least_maximum_, target_, rounds_up_}, table,
                     codes);
    return codes;
  }

  const Encoder& encoder() const { return encoder_; }

  // Returns the codes of `x` and their scales, as the results with these
  // numbers. The second form cuts the last dimension.
  std::array<Tensor, 2> Quantize(Tensor x, const MxAxis& axis, int result,
                                 int scale_result) const {
    const Tensor values = CopyInFloat32(call_, x);
    const Tensor table = axis.Maxima(values);
    const Tensor codes = ChooseScales(table);
    axis.Scale(values, table, /*divides=*/true);
    return {Encoded(call_, result, encoder_, values),
            axis.Paired(scale_result, codes)};
  }
  std::array<Tensor, 2> Quantize(Tensor x, int scale_result = 1) const {
    return Quantize(x, {call_, x.sizes(), x.rank() - 1}, 0, scale_result);
  }

 private:
  Call call_;
  Encoder encoder_;
  bool rounds_up_;
  double target_;
  double least_maximum_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_BLOCKS_H_
