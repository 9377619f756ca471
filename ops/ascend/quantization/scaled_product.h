// The product behind every matmul of float8, HiFloat8 or float4, and of
// integers with scales for blocks. The shape of a scale says what it covers:
//
//                       x [M, K]           weight [K, N]
//   the tensor          [1]                [1]
//   a row or a column   [M]                [N]
//   a block             [M / m, K / k]     [K / k, N / n]
//   an MX block         [M, K / 64, 2]     [K / 64, N, 2]
//
// Values of 4 bits are packed along the dimension that is contiguous in memory.

#ifndef CARDLESS_OPS_ASCEND_QUANTIZATION_SCALED_PRODUCT_H_
#define CARDLESS_OPS_ASCEND_QUANTIZATION_SCALED_PRODUCT_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include "ops/ascend/quantization/linear.h"  // IWYU pragma: export
#include "ops/ascend/quantization/scaled_gemm.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns whether the operands need a ScaledProduct, and not a Linear.
inline bool AnyNeedsDecoding(std::initializer_list<Coded> operands) {
  return std::ranges::any_of(operands, [](const Coded& each) {
    return each.tensor &&
           (each.is_reinterpreted() ||
            Contains(kFloat8s | 1 << kCardlessU8, each.tensor.dtype()));
  });
}

// The vendor's `group_sizes`. A size of 0 follows from the shapes.
struct BlockSizes {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
};

inline BlockSizes AcceptGroupSizes(Call call, const Shape& group_sizes) {
  if (group_sizes.size() == 0) return {};
  call.Check(group_sizes.size() == 3,
             "`group_sizes` needs three elements, but is ", group_sizes);
  for (const int64_t size : group_sizes)
    AcceptRange(call, "group_sizes", size, 0, INT32_MAX);
  return {group_sizes[0], group_sizes[1], group_sizes[2]};
}

// Returns the float32 tensor `x` in any type.
inline Tensor Converted(Call call, const ElementType& element, Tensor x) {
  if (IsFloat(element.storage)) return call.Cast(x, element.storage);
  return Encoded(call, -1, {element}, x);
}

// One factor of a product, with its scales.
class Factor {
 public:
  Factor(Call call, Coded coded, bool is_weight)
      : call_(call),
        name_(coded.name),
        is_weight_(is_weight),
        codes_(coded.tensor) {
    AcceptRanks(call, name_, codes_, 2, kCardlessMaxRank - 1);
    if (!is_weight && IsFloat(codes_.dtype()) && !coded.is_reinterpreted()) {
      codes_ = AsFloat32(call, codes_);
      format_ = {elements::kFloat32, codes_.size(-2), codes_.size(-1), true};
      return;
    }
    // npu_convert_weight_to_int4pack() packs float4 into float32.
    if (codes_.dtype() == kCardlessF32 && !coded.code)
      coded.code = elements::kE2M1.code;
    const ElementType element = coded.AcceptElement(call);
    const bool swaps = IsTransposed(codes_);
    if (swaps) codes_ = SwapLastTwo(codes_);
    if (codes_.stride(-1) != 1) codes_ = call.Reshape(codes_, codes_.sizes());
    const int64_t outer = codes_.size(-2);
    const int64_t inner =
        codes_.size(-1) * ValuesPerElement(element, codes_.dtype());
    format_ = swaps == is_weight ? FactorFormat{element, outer, inner, true}
                                 : FactorFormat{element, inner, outer, false};
  }

  const FactorFormat& format() const { return format_; }
  Shape batch() const { return codes_.sizes().First(codes_.rank() - 2); }
  Tensor Codes(const Shape& batch) const { return Batched(codes_, batch); }
  Tensor BlockScales(const Shape& batch) const {
    return Batched(block_scales_, batch);
  }
  // These scales are constant along K, so they apply to the finished sums.
  Tensor line_scales() const { return line_scales_; }

  // Takes scales for lines, after the `leading` dimensions.
  void ScaleLines(const Coded& scale, const Shape& leading) {
    if (!scale.tensor) return;
    line_scales_ = AcceptPerChannel(call_, scale.name, InFloats(scale),
                                    format_.lines, leading);
  }

  // Takes scales of any kind. `k_groups` is the number of groups that cut K.
  void Scale(const Coded& scale, const Shape& leading, int64_t lines_per_block,
             int64_t depth_per_block, int64_t k_groups = 0) {
    if (!scale.tensor) return;
    const int rank = scale.tensor.rank() - leading.size();
    if (rank < 2) return ScaleLines(scale, leading);
    const bool is_mx = Contains(kByteDtypes, scale.tensor.dtype());
    format_.pack = is_mx && rank > 2 ? 2 : 1;
    if (format_.pack == 2) {
      block_scales_ = Unpaired(scale);
    } else {
      block_scales_ = InFloats(scale);
      if (is_weight_) block_scales_ = SwapLastTwo(block_scales_);
    }
    const auto size_of = [&](int64_t given, int64_t length, int64_t count) {
      return given > 0
                 ? given
                 : std::max<int64_t>(length / std::max<int64_t>(count, 1), 1);
    };
    format_.lines_per_block =
        size_of(is_mx && lines_per_block == 0 ? 1 : lines_per_block,
                format_.lines, block_scales_.size(-2));
    format_.depth_per_block =
        size_of(is_mx && depth_per_block == 0 ? kMxBlock : depth_per_block,
                format_.depth, block_scales_.size(-1));
    const int64_t span = format_.depth_per_block * format_.pack;
    const int64_t line_count =
        BlockCount(format_.lines, format_.lines_per_block);
    const int64_t depth_count = k_groups > 0 ? format_.depth / span + k_groups
                                             : BlockCount(format_.depth, span);
    Shape sizes = is_weight_ ? Shape{depth_count, line_count}
                             : Shape{line_count, depth_count};
    if (format_.pack == 2) sizes.push_back(2);
    const bool has_batch = scale.tensor.rank() > sizes.size();
    AcceptShape(call_, scale.name, scale.tensor,
                has_batch ? batch() + sizes : sizes);
  }

  void CheckDepth(const Factor& x) const {
    call_.Check(format_.depth == x.format_.depth, "`", name_, "` stands for ",
                format_.depth, " rows, but the rows of `", x.name_, "` have ",
                x.format_.depth, " elements");
  }

 private:
  static Tensor Batched(Tensor matrices, const Shape& batch) {
    if (!matrices) return matrices;
    return matrices.Expand(batch + matrices.sizes().From(matrices.rank() - 2));
  }

  // Scales of 8 bits are E8M0, whatever the tensor's dtype.
  Tensor InFloats(const Coded& scale) const {
    const bool is_mx = Contains(kByteDtypes, scale.tensor.dtype());
    call_.Check(is_mx ? !scale.code || elements::kE8M0.IsNamedBy(scale.code)
                      : !scale.is_reinterpreted(),
                "`", scale.name, "` has the dtype ", scale.tensor.dtype(),
                ", and cannot be read as the dtype number ",
                scale.code.value_or(0));
    if (is_mx) return Decoded(call_, elements::kE8M0, scale.tensor);
    AcceptDtypes(call_, scale.name, scale.tensor, kFloats | kInt64s);
    return UnpackScales(call_, scale.tensor).scale;
  }

  // Returns [..., lines, blocks of K], in the same order in memory as the
  // codes.
  Tensor Unpaired(Coded scale) const {
    Tensor pairs = scale.tensor;
    const int first = pairs.rank() - 3;
    const Shape batch = pairs.sizes().First(first);
    if (is_weight_) pairs = pairs.MoveLast(first).MoveLast(first + 1);
    const int64_t lines = pairs.size(first);
    const int64_t blocks = pairs.size(-2) * pairs.size(-1);
    const bool swaps = !format_.has_contiguous_lines;
    scale.tensor = swaps ? pairs.MoveLast(first) : pairs;
    const Tensor table = call_.Reshape(
        InFloats(scale),
        batch + (swaps ? Shape{blocks, lines} : Shape{lines, blocks}));
    return swaps ? SwapLastTwo(table) : table;
  }

  Call call_;
  const char* name_;
  bool is_weight_;
  Tensor codes_;
  FactorFormat format_ = {};
  Tensor block_scales_;
  Tensor line_scales_;
};

struct ScaledOperands {
  Coded x;
  Coded weight;
  Coded x_scale;
  Coded weight_scale;
  Tensor bias;
};

class ScaledProduct {
 public:
  enum Cut : uint8_t { kCutsM, kCutsK };

  // The batch dimensions broadcast.
  ScaledProduct(Call call, const ScaledOperands& in,
                const BlockSizes& blocks = {})
      : ScaledProduct(in, call) {
    x_.Scale(in.x_scale, {}, blocks.m, blocks.k);
    weight_.Scale(in.weight_scale, {}, blocks.n, blocks.k);
    const Shape sizes = BroadcastShape(in.x.tensor, in.weight.tensor);
    batch_ = sizes.First(sizes.size() - 2);
    if (bias_ && bias_.rank() > 1) {
      AcceptBroadcast(call, "bias", bias_, batch_ + Shape{1, columns()});
    } else {
      AcceptShape(call, "bias", bias_, {columns()});
    }
    column_scale_ = weight_.line_scales();
    if (x_.line_scales()) row_scale_ = x_.line_scales().Unsqueeze(1);
  }

  // For kCutsM, the weight, its scales and the bias start with a dimension for
  // the groups, and rows outside every group become zero. For kCutsK, the
  // result and the scales for rows and columns start with one.
  ScaledProduct(Call call, const ScaledOperands& in, Tensor group_list,
                GroupList type, Cut cut)
      : ScaledProduct(in, call) {
    AcceptRank(call, in.x.name, in.x.tensor, 2);
    AcceptRank(call, in.weight.name, in.weight.tensor, cut == kCutsM ? 3 : 2);
    const RowGroups groups(call, "group_list", group_list, type,
                           cut == kCutsM ? rows() : x_.format().depth);
    spans_ = groups.spans();
    cuts_depth_ = cut == kCutsK;
    cuts_depth_ ? ScaleGroupsOfK(in, spans_.size(0))
                : ScaleGroupsOfM(in, groups);
  }

  // Returns a new tensor with the product.
  Tensor Result(const ElementType& element) const {
    const Shape sizes = (cuts_depth_ ? Shape{spans_.size(0)} : batch_) +
                        Shape{rows(), columns()};
    const Tensor sums = call_.Temporary(kCardlessF32, sizes);
    const Shape weights = spans_ ? weight_.batch() : batch_;
    LaunchGemms(
        call_,
        2.0 * static_cast<double>(batch_.Product() * rows() * columns()) *
            static_cast<double>(x_.format().depth),
        [left = x_.format(), right = weight_.format(),
         cuts_depth = cuts_depth_](
            Run run, View<float> sums, View<const uint8_t> x,
            View<const float> x_scales, View<const uint8_t> weight,
            View<const float> weight_scales, GroupSpans spans) {
          MultiplyCodes(run, sums, {left, x, x_scales},
                        {right, weight, weight_scales}, spans, cuts_depth);
        },
        Writes(sums), Reads(x_.Codes(batch_)), Reads(x_.BlockScales(batch_)),
        Reads(weight_.Codes(weights)), Reads(weight_.BlockScales(weights)),
        Reads(spans_));

    Tensor bias = AsFloat32(call_, bias_);
    if (bias && adds_bias_first_) {
      Rescale(call_, sums, sums, {.plus = bias});
      bias = {};
    }
    if (!column_scale_ && !row_scale_ && !bias)
      return Converted(call_, element, sums);
    const bool is_float = IsFloat(element.storage);
    const Tensor y =
        Map<Dequantization>(call_,
                            {sums, Value(column_scale_).Or(1),
                             Value(row_scale_).Or(1), Value(bias).Or(0)},
                            is_float && element != elements::kFloat32
                                ? call_.Temporary(element.storage, sizes)
                                : sums);
    return is_float ? y : Converted(call_, element, y);
  }

 private:
  // The grouped operators have no `group_sizes`. Their blocks have this side.
  static constexpr int64_t kSide = 128;

  ScaledProduct(const ScaledOperands& in, Call call)
      : call_(call),
        x_(call, in.x, /*is_weight=*/false),
        weight_(call, in.weight, /*is_weight=*/true),
        bias_(in.bias) {
    weight_.CheckDepth(x_);
    AcceptDtypes(call, "bias", bias_, kFloats | kInt32s);
    // The matrix unit applies a packed scale itself, after it has added the
    // bias.
    const Tensor scale = in.weight_scale.tensor;
    adds_bias_first_ =
        bias_ &&
        (bias_.dtype() == kCardlessI32 ||
         (scale && scale.dtype() == kCardlessI64 && !in.x_scale.tensor));
  }

  int64_t rows() const { return x_.format().lines; }
  int64_t columns() const { return weight_.format().lines; }

  void ScaleGroupsOfM(const ScaledOperands& in, const RowGroups& groups) {
    const Shape leading = groups.sizes();
    call_.Check(leading == weight_.batch(), "`group_list` has ", leading[0],
                " entries, but there are ", weight_.batch()[0], " weights");
    const Tensor x_scale = in.x_scale.tensor;
    const Tensor scale = in.weight_scale.tensor;
    const bool has_blocks = x_scale && x_scale.rank() == 2 &&
                            IsFloat(x_scale.dtype()) && scale &&
                            scale.rank() == 3 && scale.size(2) != columns();
    const int64_t side = has_blocks ? kSide : 0;
    weight_.Scale(in.weight_scale, leading, side, side);
    column_scale_ = groups.Spread(weight_.line_scales());
    if (x_scale && leading[0] != rows() && x_scale.numel() == leading[0] &&
        x_scale.sizes().First(std::min(x_scale.rank(), 1)) == leading) {
      x_.ScaleLines(in.x_scale, leading);
      row_scale_ = groups.Spread(x_.line_scales());
    } else {
      x_.Scale(in.x_scale, {}, 1, side);
      if (x_.line_scales()) row_scale_ = x_.line_scales().Unsqueeze(1);
    }
    AcceptShape(call_, "bias", bias_, leading + Shape{columns()});
    bias_ = groups.Spread(bias_);
  }

  void ScaleGroupsOfK(const ScaledOperands& in, int64_t count) {
    AcceptOnlyNone(call_, "bias", bias_, "if the groups cut K");
    const Tensor x_scale = in.x_scale.tensor;
    const Tensor scale = in.weight_scale.tensor;
    const bool is_mx = scale && scale.rank() == 3;
    const int64_t blocks = x_.format().depth / kSide + count;
    if (is_mx ||
        (x_scale && scale && x_scale.sizes() == Shape{rows(), blocks} &&
         scale.sizes() == Shape{blocks, BlockCount(columns(), kSide)})) {
      AcceptRank(call_, in.x_scale.name, x_scale, scale.rank());
      x_.Scale(in.x_scale, {}, 1, is_mx ? kMxBlock : kSide, count);
      weight_.Scale(in.weight_scale, {}, is_mx ? 1 : kSide,
                    is_mx ? kMxBlock : kSide, count);
      return;
    }
    x_.ScaleLines(in.x_scale, {count});
    weight_.ScaleLines(in.weight_scale, {count});
    if (x_scale) row_scale_ = x_.line_scales().Unsqueeze(2);
    if (scale) column_scale_ = weight_.line_scales().Unsqueeze(1);
  }

  Call call_;
  Factor x_;
  Factor weight_;
  Shape batch_;
  Tensor spans_;
  bool cuts_depth_ = false;
  bool adds_bias_first_ = false;
  // These three broadcast to the result.
  Tensor bias_;
  Tensor row_scale_;
  Tensor column_scale_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_QUANTIZATION_SCALED_PRODUCT_H_
