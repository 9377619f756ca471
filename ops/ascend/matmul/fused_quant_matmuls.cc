// Quantized matmuls that are fused with the step before or after them, and the
// matmul of float4 with two levels of scales.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/blocks.h"
#include "ops/ascend/quantization/dynamic.h"
#include "ops/ascend/quantization/linear.h"

namespace cardless {
namespace {

struct QuantMatmulGelu {
  static constexpr auto kOp = "npu::npu_quant_matmul_gelu";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor x1_scale, Tensor x2_scale, *, Tensor? "
      "bias=None, str? approximate='gelu_erf') -> Tensor";
  static constexpr auto kSizes =
      "[*broadcast(x1.shape[:-2], x2.shape[:-2]), x1.size(-2), "
      "fixed(x2.size(-1))]";

  static Tensor Plan(Call call, Tensor x1, Tensor x2, Tensor x1_scale,
                     Tensor x2_scale, Tensor bias,
                     std::optional<Text> approximate) {
    const bool uses_tanh = approximate && *approximate == "gelu_tanh";
    if (approximate && !uses_tanh) {
      call.Check(*approximate == "gelu_erf",
                 "approximate must be 'gelu_tanh' or 'gelu_erf', but is '",
                 *approximate, "'");
    }
    AcceptDtypes(call, "x1", x1, kQuantizedDtypes);
    AcceptDtypeOf(call, "x2", x2, "x1", x1);
    AcceptRanks(call, "x1", x1, 2, kCardlessMaxRank);
    AcceptRanks(call, "x2", x2, 2, kCardlessMaxRank);
    AcceptDtypes(call, "x1_scale", x1_scale, kFloats);
    AcceptShape(call, "x1_scale", x1_scale, {x1.size(-2)});
    AcceptDtypes(call, "x2_scale", x2_scale, kFloats);
    const Tensor sums = Invoke(
        call, "npu::npu_quant_matmul", x1, x2,
        AcceptPerChannel(call, "x2_scale", x2_scale, WeightSizes(x2)[-1]),
        Tensor(), x1_scale, bias, elements::kFloat32.code);
    const bool is_bfloat16 = x2_scale.dtype() == kCardlessBF16 ||
                             (bias && bias.dtype() == kCardlessBF16);
    return call.Cast(
        Invoke(call, "aten::gelu", sums, uses_tanh ? "tanh" : "none"),
        is_bfloat16 ? kCardlessBF16 : kCardlessF16);
  }
};

// Sums the products over the batch.
struct QuantMatmulReduceSum {
  static constexpr auto kOp = "npu::npu_quant_matmul_reduce_sum";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, *, Tensor? x1_scale=None, Tensor? x2_scale=None) "
      "-> Tensor";
  static constexpr auto kSizes = "[x1.size(1), x2.size(2)]";

  static Tensor Plan(Call call, Tensor x1, Tensor x2, Tensor x1_scale,
                     Tensor x2_scale) {
    AcceptDtypes(call, "x1", x1, kInt8s);
    AcceptRank(call, "x1", x1, 3);
    AcceptDtypes(call, "x2", x2, kInt8s);
    AcceptRank(call, "x2", x2, 3);
    AcceptShape(call, "x2", x2, {x1.size(0), x1.size(2), x2.size(2)});
    Require(call, "x1_scale", x1_scale, "to dequantize");
    Require(call, "x2_scale", x2_scale, "to dequantize");
    AcceptDtypes(call, "x1_scale", x1_scale, kFloats);
    AcceptDtypes(call, "x2_scale", x2_scale, kFloats);
    const Linear linear = {
        .weight = x2,
        .scale = AcceptPerChannel(call, "x2_scale", x2_scale, x2.size(2))};
    const Tensor products = linear.Apply(
        call, call.Temporary(kCardlessF32, MatmulSizes(x1, linear)), x1,
        AsFloat32(call,
                  AcceptPerRow(call, "x1_scale", x1_scale, RowSizesOf(x1))),
        RowGroups(call));
    return call.Cast(Invoke(call, "aten::sum.dim_IntList", products, Shape{0}),
                     kCardlessBF16);
  }
};

// Quantizes `x` to int8, and multiplies it by the transposed weight.
struct QuantMatmulDequant {
  static constexpr auto kOp = "npu::npu_quant_matmul_dequant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor quantized_weight, Tensor weight_scale, *, Tensor? "
      "bias=None, Tensor? x_scale=None, Tensor? x_offset=None, Tensor? "
      "smooth_scale=None, str? quant_mode='pertoken') -> Tensor";
  static constexpr auto kSizes = "[x.size(0), quantized_weight.size(-2)]";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, quantized_weight);
    CARDLESS_ARGUMENT(Tensor, weight_scale);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, x_scale);
    CARDLESS_ARGUMENT(Tensor, x_offset);
    CARDLESS_ARGUMENT(Tensor, smooth_scale);
    CARDLESS_ARGUMENT(std::optional<Text>, quant_mode);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    return Multiply(call, in, {});
  }

  static Tensor Multiply(Call call, const Arguments& in, Tensor group_list) {
    NotImplementedIf(call, static_cast<bool>(in.x_offset), "`x_offset`");
    const bool is_per_token =
        !in.quant_mode || AcceptWords(call, "quant_mode", *in.quant_mode,
                                      {"pertoken", "pertensor"}) == 0;
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptRank(call, "x", in.x, 2);
    AcceptDtypes(call, "quantized_weight", in.quantized_weight, kInt8s);
    AcceptRank(call, "quantized_weight", in.quantized_weight,
               group_list ? 3 : 2);
    AcceptDtypes(call, "x_scale", in.x_scale, kFloats);
    AcceptDtypes(call, "smooth_scale", in.smooth_scale, kFloats);
    AcceptShape(call, "smooth_scale", in.smooth_scale, {in.x.size(1)});
    const int64_t rows = in.x.size(0);
    AcceptShape(call, "x_scale", in.x_scale, {is_per_token ? rows : 1});
    if (!is_per_token)
      Require(call, "x_scale", in.x_scale, "for the `quant_mode` 'pertensor'");
    const Shape leading = in.quantized_weight.sizes().First(group_list ? 1 : 0);
    AcceptShape(call, "group_list", group_list, leading);
    const Linear linear =
        Linear{.weight = SwapLastTwo(in.quantized_weight),
               .bias = in.bias,
               .scale = in.weight_scale}
            .Accepted(call, kCardlessI8, in.x.size(1), leading,
                      {.weight = "quantized_weight", .scale = "weight_scale"});

    const Tensor x = in.smooth_scale
                         ? Rescaled(call, in.x, {.times = in.smooth_scale})
                         : in.x;
    const Tensor x_scale =
        in.x_scale ? AsFloat32(call, in.x_scale.Unsqueeze(1))
                   : FindScales(call, call.Temporary(kCardlessF32, {rows, 1}),
                                x, elements::kInt8.greatest);
    // A packed `weight_scale` already includes `x_scale`.
    return linear.Apply(
        call, call.Result(0, in.x.dtype(), {rows, linear.columns()}),
        Quantized(call, -1, elements::kInt8, x, {.over = x_scale}),
        in.weight_scale.dtype() == kCardlessI64 ? Tensor() : x_scale,
        RowGroups(call, "group_list", group_list, GroupList::kTotals, rows));
  }
};

struct QuantGroupedMatmulDequant {
  static constexpr auto kOp = "npu::npu_quant_grouped_matmul_dequant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor quantized_weight, Tensor weight_scale, Tensor "
      "group_list, *, Tensor? bias=None, Tensor? x_scale=None, Tensor? "
      "x_offset=None, Tensor? smooth_scale=None, str? quant_mode='pertoken') "
      "-> Tensor";
  static constexpr auto kSizes = QuantMatmulDequant::kSizes;

  struct Arguments : QuantMatmulDequant::Arguments {
    CARDLESS_ARGUMENT(Tensor, group_list);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    return QuantMatmulDequant::Multiply(call, in, in.group_list);
  }
};

// Both factors are what npu_dynamic_dual_level_mx_quant gives, so `x2` is
// [N, K]. Only `x2_level0_scale` comes transposed.
struct DualLevelQuantMatmul {
  static constexpr auto kOp = "npu::npu_dual_level_quant_matmul";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor x1_level0_scale, Tensor x2_level0_scale, "
      "Tensor x1_level1_scale, Tensor x2_level1_scale, *, Tensor? bias=None, "
      "int output_dtype=15) -> Tensor";
  static constexpr auto kSizes = "[x1.size(0), x2.size(0)]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x1);
    CARDLESS_ARGUMENT(Tensor, x2);
    CARDLESS_ARGUMENT(Tensor, x1_level0_scale);
    CARDLESS_ARGUMENT(Tensor, x2_level0_scale);
    CARDLESS_ARGUMENT(Tensor, x1_level1_scale);
    CARDLESS_ARGUMENT(Tensor, x2_level1_scale);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(int64_t, output_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "x1", in.x1, kByteDtypes);
    AcceptRank(call, "x1", in.x1, 2);
    AcceptDtypes(call, "x2", in.x2, kByteDtypes);
    AcceptRank(call, "x2", in.x2, 2);
    const int64_t rows = in.x1.size(0);
    const int64_t columns = in.x2.size(0);
    const int64_t blocks = BlockCount(2 * in.x1.size(1), kOuterBlock);
    AcceptShape(call, "x2", in.x2, {columns, in.x1.size(1)});
    AcceptDtypes(call, "x1_level0_scale", in.x1_level0_scale, kFloats);
    AcceptShape(call, "x1_level0_scale", in.x1_level0_scale, {rows, blocks});
    AcceptDtypes(call, "x2_level0_scale", in.x2_level0_scale, kFloats);
    AcceptShape(call, "x2_level0_scale", in.x2_level0_scale, {blocks, columns});
    AcceptDtypes(call, "bias", in.bias, kFloats);
    AcceptShape(call, "bias", in.bias, {columns});
    const Dtype dtype = AcceptFloatType(call, "output_dtype", in.output_dtype);

    const auto decoded = [&](Tensor codes, Tensor outer, const char* name,
                             Tensor inner) {
      const Tensor values =
          DecodedMx(call, elements::kE2M1, codes, 1, name, inner);
      Blocks{1, kOuterBlock}.Scale(call, Matrices(call, values),
                                   Matrices(call, AsFloat32(call, outer)), {},
                                   /*divides=*/false);
      return values;
    };
    const Tensor a = decoded(in.x1, in.x1_level0_scale, "x1_level1_scale",
                             in.x1_level1_scale);
    const Tensor b = decoded(in.x2, SwapLastTwo(in.x2_level0_scale),
                             "x2_level1_scale", in.x2_level1_scale);
    return call.Cast(
        Contract(call, {}, call.Temporary(kCardlessF32, {rows, columns}), a,
                 SwapLastTwo(b), AsFloat32(call, in.bias)),
        dtype);
  }
};

}  // namespace

CARDLESS_EXPORT(QuantMatmulGelu, QuantMatmulReduceSum, QuantMatmulDequant,
                QuantGroupedMatmulDequant, DualLevelQuantMatmul);

}  // namespace cardless
