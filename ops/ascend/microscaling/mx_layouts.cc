// MX quantization with other layouts of blocks than npu_dynamic_mx_quant has,
// and MX dequantization.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/blocks.h"

namespace cardless {
namespace {

// Training multiplies a matrix along both its dimensions, so these two
// operators give scales for its rows and for its columns.
struct DynamicMxQuantWithDualAxis {
  static constexpr auto kOp = "npu::npu_dynamic_mx_quant_with_dual_axis";
  static constexpr auto kSignature =
      "(Tensor input, *, str round_mode=\"rint\", int dst_type=296, int "
      "scale_alg=0, float? dst_type_max=0.0) -> (Tensor, Tensor, Tensor, "
      "Tensor)";
  static constexpr auto kSizes =
      "y = resized(input, -1, fixed(input.size(-1)))\n"
      "a, b = ([*resized(input, d, (input.size(d) + 63) // 64), 2] for d in "
      "(-1, -2))\n"
      "y, a, y, b";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  static std::array<Tensor, 4> Plan(Call call, Tensor input, Text round_mode,
                                    int64_t dst_type, int64_t scale_alg,
                                    std::optional<double> dst_type_max) {
    AcceptDtypes(call, "input", input, kFloats);
    AcceptRanks(call, "input", input, 2, kCardlessMaxRank - 2);
    const MxQuantizer quantizer(
        call, MxQuantizer::AcceptEncoder(call, dst_type, round_mode), scale_alg,
        dst_type_max.value_or(0));
    const auto [y1, scales1] = quantizer.Quantize(input);
    const auto [y2, scales2] = quantizer.Quantize(
        input, {call, input.sizes(), input.rank() - 2}, 2, 3);
    return {y1, scales1, y2, scales2};
  }
};

// The blocks are squares, so one set of codes serves both directions.
struct DynamicBlockMxQuant {
  static constexpr auto kOp = "npu::npu_dynamic_block_mx_quant";
  static constexpr auto kSignature =
      "(Tensor input, *, str round_mode=\"rint\", int dst_type=296, int "
      "scale_alg=0, float dst_type_max=0.0) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "a, b = ([*resized(input, d, (input.size(d) + 63) // 64), 2] for d in "
      "(-1, -2))\n"
      "resized(input, -1, fixed(input.size(-1))), a, b";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  static std::array<Tensor, 3> Plan(Call call, Tensor input, Text round_mode,
                                    int64_t dst_type, int64_t scale_alg,
                                    double dst_type_max) {
    AcceptDtypes(call, "input", input, kFloats);
    AcceptRanks(call, "input", input, 2, kCardlessMaxRank - 2);
    const MxQuantizer quantizer(
        call, MxQuantizer::AcceptEncoder(call, dst_type, round_mode), scale_alg,
        dst_type_max);
    const Tensor values = CopyInFloat32(call, input);
    const Tensor matrices = Matrices(call, values);
    const Tensor table = call.Temporary(
        kCardlessF32,
        {matrices.size(0), 2 * BlockCount(input.size(-2), 2 * kMxBlock),
         2 * BlockCount(input.size(-1), 2 * kMxBlock)});
    const Blocks squares = {kMxBlock, kMxBlock};
    const Tensor codes =
        quantizer.ChooseScales(squares.FindMaxima(call, table, matrices, {}));
    squares.Scale(call, matrices, table, {}, /*divides=*/true);

    // Gives each row or column of a square a copy of the square's code.
    const auto repeated = [&](int dim) {
      Shape sizes = codes.sizes();
      const Shape wide =
          sizes.First(dim + 1) + Shape{kMxBlock} + sizes.From(dim + 1);
      sizes[dim] *= kMxBlock;
      return call.Reshape(codes.Unsqueeze(dim + 1).Expand(wide), sizes)
          .Narrow(dim, 0, matrices.size(dim));
    };
    return {
        Encoded(call, 0, quantizer.encoder(), values),
        MxAxis(call, input.sizes(), input.rank() - 1).Paired(1, repeated(1)),
        MxAxis(call, input.sizes(), input.rank() - 2).Paired(2, repeated(2))};
  }
};

// The blocks run down the columns, and restart with each group of rows.
struct GroupedDynamicMxQuant {
  static constexpr auto kOp = "npu::npu_grouped_dynamic_mx_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor group_index, *, str round_mode=\"rint\", int "
      "dst_type=23, int blocksize=32, int? scale_alg=0, float? "
      "dst_type_max=0.0) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "pairs = x.size(0) // (2 * blocksize) + group_index.size(0)\n"
      "resized(x, -1, fixed(x.size(-1))), [pairs, x.size(1), 2]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  static std::array<Tensor, 2> Plan(Call call, Tensor x, Tensor group_index,
                                    Text round_mode, int64_t dst_type,
                                    int64_t blocksize,
                                    std::optional<int64_t> scale_alg,
                                    std::optional<double> dst_type_max) {
    AcceptDtypes(call, "x", x, kFloats);
    AcceptRank(call, "x", x, 2);
    AcceptRange(call, "blocksize", blocksize, 1, INT32_MAX);
    const MxQuantizer quantizer(
        call, MxQuantizer::AcceptEncoder(call, dst_type, round_mode),
        scale_alg.value_or(0), dst_type_max.value_or(0));
    const RowGroups groups(call, "group_index", group_index, GroupList::kTotals,
                           x.size(0), RowGroups::kCoversRows);
    return quantizer.Quantize(
        x, {call, x.sizes(), 0, blocksize, groups.spans()}, 0, 1);
  }
};

struct DynamicDualLevelMxQuant {
  static constexpr auto kOp = "npu::npu_dynamic_dual_level_mx_quant";
  static constexpr auto kSignature =
      "(Tensor input, *, Tensor? smooth_scale=None, str round_mode=\"rint\") "
      "-> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "length = input.size(-1)\n"
      "sizes = [resized(input, -1, (length + n - 1) // n) for n in (2, 512, "
      "64)]\n"
      "sizes[0], sizes[1], [*sizes[2], 2]";

  static std::array<Tensor, 3> Plan(Call call, Tensor input,
                                    Tensor smooth_scale, Text round_mode) {
    AcceptDtypes(call, "input", input, kFloats);
    AcceptRanks(call, "input", input, 1, kCardlessMaxRank - 2);
    AcceptDtypes(call, "smooth_scale", smooth_scale, kFloats);
    AcceptShape(call, "smooth_scale", smooth_scale, {input.size(-1)});
    const MxQuantizer quantizer(
        call, {elements::kE2M1, AcceptRounding(call, round_mode)});
    const Tensor values = Rescaled(call, input, {.times = smooth_scale});
    const Tensor outer_scales = call.Result(
        1, kCardlessF32,
        RowSizesOf(input) + Shape{BlockCount(input.size(-1), kOuterBlock)});
    const Blocks outer = {1, kOuterBlock};
    const Tensor table = outer.FindMaxima(call, Matrices(call, outer_scales),
                                          Matrices(call, values), {});
    Rescale(call, table, table, {.over = elements::kE2M1.greatest});
    outer.Scale(call, Matrices(call, values), table, {}, /*divides=*/true);
    const auto [y, inner_scales] = quantizer.Quantize(
        call.Cast(values, input.dtype()), /*scale_result=*/2);
    return {y, outer_scales, inner_scales};
  }
};

struct AntiMxQuant {
  static constexpr auto kOp = "npu::npu_anti_mx_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor mxscale, *, int? axis=-1, int? dst_type=15, int? "
      "src_type=292) -> Tensor";
  static constexpr auto kSizes = "resized(x, -1, fixed(x.size(-1)))";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  static Tensor Plan(Call call, Tensor x, Tensor mxscale,
                     std::optional<int64_t> axis, Code dst_type,
                     Code src_type) {
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank - 2);
    const ElementType source = AcceptElementType(
        call, "src_type", src_type,
        {elements::kE2M1, elements::kE1M2, elements::kE4M3, elements::kE5M2});
    call.Check(source.is_nibble() ? x.dtype() == kCardlessU8
                                  : ElementOf(x.dtype()) == source,
               "`x` has the dtype ", x.dtype(), ", but `src_type` is ",
               source.name);
    AcceptRange(call, "axis", axis.value_or(-1), -x.rank(), x.rank() - 1);
    const Dtype dtype = AcceptFloatType(
        call, "dst_type", dst_type.value_or(elements::kBFloat16.code));
    return call.Cast(
        DecodedMx(call, source, x, call.WrapDim(axis.value_or(-1), x.rank()),
                  "mxscale", mxscale),
        dtype);
  }
};

}  // namespace

CARDLESS_EXPORT(DynamicMxQuantWithDualAxis, DynamicBlockMxQuant,
                GroupedDynamicMxQuant, DynamicDualLevelMxQuant, AntiMxQuant);

}  // namespace cardless
