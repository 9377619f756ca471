// A quantized grouped matmul, followed by SwiGLU and dynamic quantization per
// token or per MX block.

#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/dynamic.h"
#include "ops/ascend/quantization/scaled_product.h"
#include "ops/ascend/quantization/swiglu.h"

namespace cardless {
namespace {

// Returns the weight as [experts, K, N]. A 5-D weight is in the memory order of
// the card's NZ format: [experts, N tiles, K tiles, tile rows, tile columns].
Tensor Untiled(Call call, Tensor weight) {
  if (weight.rank() != 5) {
    AcceptRank(call, "weight", weight, 3);
    return weight;
  }
  return call.Reshape(weight.Arrange({0, 2, 3, 1, 4}),
                      {weight.size(0), weight.size(2) * weight.size(3),
                       weight.size(1) * weight.size(4)});
}

// `assist` is the bias that compensates for how the card multiplies int8 by
// int4; see Linear::Apply().
Linear AcceptExperts(Call call, Tensor x, Tensor weight, Tensor weight_scale,
                     const char* assist_name, Tensor assist) {
  AcceptDtypes(call, "x", x, kQuantizedDtypes);
  AcceptRank(call, "x", x, 2);
  weight = Untiled(call, weight);
  if (x.dtype() == weight.dtype()) {
    assist = {};  // The card ignores it.
  } else if (weight.dtype() == kCardlessI32) {
    Require(call, assist_name, assist, "for int8 times int4");
  }
  return Linear{.weight = weight, .bias = assist, .scale = weight_scale}
      .Accepted(call, x.dtype(), UnpackedSizes(x)[-1], {weight.size(0)},
                {.bias = assist_name, .scale = "weight_scale"});
}

std::array<Tensor, 2> ApplyExperts(Call call, Linear experts, Tensor x,
                                   Tensor x_scale, Tensor group_list,
                                   GroupList type, Tensor smooth_scale,
                                   const ElementType& element,
                                   const SwigluOptions& options = {},
                                   Dtype dequantized = kCardlessF32) {
  const int64_t rows = x.size(0);
  AcceptDtypes(call, "x_scale", x_scale, kFloats);
  AcceptDtypes(call, "smooth_scale", smooth_scale, kFloats);
  // A shorter list leaves the last experts without rows.
  AcceptRank(call, "group_list", group_list, 1);
  const int64_t count = group_list.size(0);
  AcceptRange(call, "group_list.size(0)", count, 0, experts.weight.size(0));
  experts = experts.Transformed(
      [&](auto member) { return (experts.*member).Narrow(0, 0, count); });
  const RowGroups groups(call, "group_list", group_list, type, rows);
  Tensor y = Swiglu(
      call,
      AsFloat32(
          call,
          experts.Apply(
              call, call.Temporary(dequantized, {rows, experts.columns()}), x,
              AsFloat32(call, AcceptPerRow(call, "x_scale", x_scale, {rows})),
              groups)),
      /*gate_is_first=*/true, options);
  Smooth(call, y, groups, "smooth_scale", smooth_scale);
  return QuantizedRows(call, element, y);
}

std::array<Tensor, 3> ApplyToInt8(Call call, Tensor x, Tensor weight,
                                  Tensor group_list, Tensor weight_scale,
                                  Tensor x_scale, Tensor bias,
                                  const SwigluOptions& options) {
  const auto [y, scales] = ApplyExperts(
      call, AcceptExperts(call, x, weight, weight_scale, "bias", bias), x,
      x_scale, group_list, GroupList::kTotals, {}, elements::kInt8, options);
  return {y, scales, ZerosResult(call, 2, kCardlessF32, {})};
}

struct GroupedSwigluQuant {
  static constexpr auto kOp = "npu::npu_grouped_matmul_swiglu_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor group_list, Tensor weight_scale, "
      "Tensor x_scale, *, Tensor? bias=None, Tensor? offset=None) "
      "-> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes = "[x.size(0), fixed(weight)], [x.size(0)], []";

  static std::array<Tensor, 3> Plan(Call call, Tensor x, Tensor weight,
                                    Tensor group_list, Tensor weight_scale,
                                    Tensor x_scale, Tensor bias,
                                    Tensor /*offset*/) {
    return ApplyToInt8(call, x, weight, group_list, weight_scale, x_scale, bias,
                       {});
  }
};

// vllm-ascend's own operator, for its W8A8 experts.
struct GroupedSwigluQuantWithLimit {
  static constexpr auto kOp =
      "_C_ascend::grouped_matmul_swiglu_quant_weight_nz";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor weight_scale, Tensor x_scale, "
      "Tensor group_list, *, Tensor? bias=None, Tensor? offset=None, "
      "float swiglu_limit=0.0) "
      "-> (Tensor output, Tensor output_scale, Tensor output_offset)";
  static constexpr auto kSizes = GroupedSwigluQuant::kSizes;

  static std::array<Tensor, 3> Plan(Call call, Tensor x, Tensor weight,
                                    Tensor weight_scale, Tensor x_scale,
                                    Tensor group_list, Tensor bias,
                                    Tensor /*offset*/, double limit) {
    // Only a positive limit clamps.
    return ApplyToInt8(
        call, x, weight, group_list, weight_scale, x_scale, bias,
        limit > 0 ? SwigluOptions{.limit = limit} : SwigluOptions{});
  }
};

struct GroupedSwigluQuantV2 {
  static constexpr auto kOp = "npu::npu_grouped_matmul_swiglu_quant_v2";
  static constexpr auto kSignature =
      "(Tensor x, Tensor[] weight, Tensor[] weight_scale, Tensor x_scale, "
      "Tensor group_list, *, Tensor? smooth_scale=None, "
      "Tensor[]? weight_assist_matrix=None, Tensor? bias=None, "
      "int? dequant_mode=0, int? dequant_dtype=0, int? quant_mode=0, "
      "int? quant_dtype=1, int? group_list_type=0, int[]? tuning_config=None, "
      "int? x_dtype=None, int? weight_dtype=None, int? "
      "weight_scale_dtype=None, "
      "int? x_scale_dtype=None) -> (Tensor, Tensor)";
  static constexpr auto kSizes =
      "blocks = [fixed(*weight), 2] if quant_mode == 2 else []\n"
      "[x.size(0), fixed(*weight)], [x.size(0), *blocks]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(List<Tensor>, weight);
    CARDLESS_ARGUMENT(List<Tensor>, weight_scale);
    CARDLESS_ARGUMENT(Tensor, x_scale);
    CARDLESS_ARGUMENT(Tensor, group_list);
    CARDLESS_ARGUMENT(Tensor, smooth_scale);
    CARDLESS_ARGUMENT(List<Tensor>, weight_assist_matrix);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Code, dequant_mode);
    CARDLESS_ARGUMENT(Code, dequant_dtype);
    CARDLESS_ARGUMENT(Code, quant_mode);
    CARDLESS_ARGUMENT(Code, quant_dtype);
    CARDLESS_ARGUMENT(Code, group_list_type);
    CARDLESS_ARGUMENT(Shape, tuning_config);
    CARDLESS_ARGUMENT(Code, x_dtype);
    CARDLESS_ARGUMENT(Code, weight_dtype);
    CARDLESS_ARGUMENT(Code, weight_scale_dtype);
    CARDLESS_ARGUMENT(Code, x_scale_dtype);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptRange(call, "dequant_mode", in.dequant_mode.value_or(0), 0, 2);
    AcceptRange(call, "quant_mode", in.quant_mode.value_or(0), 0, 2);
    AcceptRange(call, "group_list_type", in.group_list_type.value_or(0), 0, 1);
    NotImplementedIf(call, in.quant_mode == 1, "`quant_mode` 1");
    // In `dequant_dtype` and `quant_dtype`, 0 means the default and not uint8.
    const Dtype dequantized =
        AcceptElementType(
            call, "dequant_dtype",
            in.dequant_dtype == 0 ? Code() : in.dequant_dtype,
            {elements::kFloat32, elements::kFloat16, elements::kBFloat16})
            .storage;
    const ElementType element = AcceptElementType(
        call, "quant_dtype", in.quant_dtype == 0 ? Code() : in.quant_dtype,
        {elements::kInt8, elements::kE4M3, elements::kE5M2, elements::kHiFloat8,
         elements::kE2M1, elements::kE1M2});
    for (const int64_t hint : in.tuning_config)
      AcceptRange(call, "tuning_config", hint, -1);
    NotImplementedIf(call, static_cast<bool>(in.bias), "`bias`");
    call.Check(
        in.weight.size() > 0 && in.weight_scale.size() == in.weight.size(),
        "`weight` and `weight_scale` need the same number of tensors, and at "
        "least one");
    if (in.dequant_mode == 2 || in.quant_mode == 2 ||
        AnyNeedsDecoding(
            {{"x", in.x, in.x_dtype},
             {"weight", in.weight[0], in.weight_dtype},
             {"weight_scale", in.weight_scale[0], in.weight_scale_dtype},
             {"x_scale", in.x_scale, in.x_scale_dtype}}))
      return Scaled(call, in, dequantized, element);
    call.Check(in.weight.size() == 1 && in.weight_assist_matrix.size() <= 1,
               "for integers, `weight`, `weight_scale` and "
               "`weight_assist_matrix` take one tensor");
    const Linear experts = AcceptExperts(
        call, in.x, in.weight[0], in.weight_scale[0], "weight_assist_matrix",
        in.weight_assist_matrix.size() == 0 ? Tensor()
                                            : in.weight_assist_matrix[0]);
    AcceptRank(call, "weight_scale", in.weight_scale[0],
               in.dequant_mode == 1 ? 3 : 2);
    return ApplyExperts(call, experts, in.x, in.x_scale, in.group_list,
                        static_cast<GroupList>(in.group_list_type.value_or(0)),
                        in.smooth_scale, element, {}, dequantized);
  }

  // Serves float8 and float4.
  static std::array<Tensor, 2> Scaled(Call call, const Arguments& in,
                                      Dtype dequantized,
                                      const ElementType& element) {
    AcceptOnlyNone(call, "smooth_scale", in.smooth_scale,
                   "for float8 or float4");
    call.Check(in.weight_assist_matrix.size() == 0,
               "`weight_assist_matrix` has to be None for float8 or float4");
    AcceptDtypes(call, "x", in.x, kCodeDtypes);
    AcceptDtypes(call, "weight_scale", in.weight_scale[0],
                 in.dequant_mode == 2 ? kByteDtypes : kFloats);
    const auto stacked = [&](const List<Tensor>& list) {
      if (in.weight[0].rank() == 2)
        return Stack(call, list.size(), [&](int i) { return list[i]; });
      AcceptValues(call, "len(weight)", list.size(), {1});
      return list[0];
    };
    const ScaledProduct product(
        call,
        {{"x", in.x, in.x_dtype},
         {"weight", stacked(in.weight), in.weight_dtype},
         {"x_scale", in.x_scale, in.x_scale_dtype},
         {"weight_scale", stacked(in.weight_scale), in.weight_scale_dtype}},
        in.group_list, static_cast<GroupList>(in.group_list_type.value_or(0)),
        ScaledProduct::kCutsM);
    const Tensor y =
        Swiglu(call, AsFloat32(call, product.Result(ElementOf(dequantized))),
               /*gate_is_first=*/true);
    if (in.quant_mode != 2) return QuantizedRows(call, element, y);
    call.Check(element.is_small_float() && element != elements::kHiFloat8,
               "`quant_mode` 2 needs a `quant_dtype` of float8 or float4");
    return WithTypedScales(
        call,
        MxQuantizer(call, {element}).Quantize(call.Cast(y, kCardlessBF16)));
  }
};

}  // namespace

CARDLESS_EXPORT(GroupedSwigluQuant, GroupedSwigluQuantWithLimit,
                GroupedSwigluQuantV2);

}  // namespace cardless
