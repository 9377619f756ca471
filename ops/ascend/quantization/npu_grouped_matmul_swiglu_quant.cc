#include <array>
#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/dynamic.h"
#include "ops/ascend/quantization/linear.h"
#include "ops/ascend/quantization/swiglu.h"

namespace cardless {
namespace {

// A weight of five dimensions is [experts, columns of tiles, rows of tiles] of
// tiles, as the NZ format has them in memory.
Tensor Untiled(Call call, Tensor weight) {
  if (weight.rank() != 5) {
    AcceptRank(call, "weight", weight, 3);
    return weight;
  }
  return call.Reshape(weight.Arrange({0, 2, 3, 1, 4}),
                      {weight.size(0), weight.size(2) * weight.size(3),
                       weight.size(1) * weight.size(4)});
}

Linear AcceptExperts(Call call, Tensor x, Tensor weight, Tensor weight_scale,
                     const char* assist_name, Tensor assist) {
  AcceptDtypes(call, "x", x, kLevels);
  AcceptRank(call, "x", x, 2);
  weight = Untiled(call, weight);
  if (x.dtype() == weight.dtype()) {
    AcceptOnlyNone(call, assist_name, assist, "except for int8 times int4");
  } else if (weight.dtype() == kCardlessI32) {
    Require(call, assist_name, assist, "for int8 times int4");
  }
  return Linear{.weight = weight, .bias = assist, .scale = weight_scale}
      .Accepted(call, x.dtype(), UnpackedSizes(x)[-1], {weight.size(0)},
                {.bias = assist_name, .scale = "weight_scale"});
}

std::array<Tensor, 2> ApplyExperts(Call call, const Linear& experts, Tensor x,
                                   Tensor x_scale, Tensor group_list,
                                   GroupList type, Tensor smooth_scale,
                                   const Element& element) {
  const int64_t rows = x.size(0);
  AcceptDtypes(call, "x_scale", x_scale, kWideFloats);
  AcceptDtypes(call, "smooth_scale", smooth_scale, kWideFloats);
  AcceptDtypes(call, "group_list", group_list, kInt64s);
  AcceptShape(call, "group_list", group_list, {experts.weight.size(0)});
  const Groups groups(call, "group_list", group_list, type, rows);
  Tensor y = Swiglu(
      call,
      experts.Apply(
          call, call.Temporary(kCardlessF32, {rows, experts.columns()}), x,
          AsFloat32(call, AcceptPerRow(call, "x_scale", x_scale, {rows})),
          groups),
      /*gate_is_first=*/true);
  Smooth(call, y, groups, "smooth_scale", smooth_scale);
  const Tensor scales = call.Result(1, kCardlessF32, {rows});
  return {QuantizeRows(call, QuantizedResult(call, 0, element, y.sizes()),
                       scales, y, element),
          scales};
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
                                    Tensor offset) {
    AcceptOnlyNone(call, "offset", offset, "since it is reserved");
    const auto [y, scales] = ApplyExperts(
        call, AcceptExperts(call, x, weight, weight_scale, "bias", bias), x,
        x_scale, group_list, GroupList::kTotals, {}, elements::kInt8);
    return {y, scales, ZerosResult(call, 2, kCardlessF32, {})};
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
  static constexpr auto kSizes = "[x.size(0), fixed(*weight)], [x.size(0)]";

  using Code = std::optional<int64_t>;

  static std::array<Tensor, 2> Plan(
      Call call, Tensor x, List<Tensor> weight, List<Tensor> weight_scale,
      Tensor x_scale, Tensor group_list, Tensor smooth_scale,
      List<Tensor> assist, Tensor bias, Code dequant_mode, Code dequant_dtype,
      Code quant_mode, Code quant_dtype, Code group_list_type,
      const Shape& tuning_config, Code x_dtype, Code weight_dtype,
      Code weight_scale_dtype, Code x_scale_dtype) {
    RefuseReinterpretation(call, "x_dtype", x_dtype);
    RefuseReinterpretation(call, "weight_dtype", weight_dtype);
    RefuseReinterpretation(call, "weight_scale_dtype", weight_scale_dtype);
    RefuseReinterpretation(call, "x_scale_dtype", x_scale_dtype);
    AcceptRange(call, "dequant_mode", dequant_mode.value_or(0), 0, 2);
    AcceptRange(call, "quant_mode", quant_mode.value_or(0), 0, 2);
    AcceptRange(call, "group_list_type", group_list_type.value_or(0), 0, 1);
    NotImplementedIf(call, dequant_mode == 2, "`dequant_mode` 2");
    NotImplementedIf(call, quant_mode.value_or(0) != 0, "`quant_mode` 1 or 2");
    // For these two, 0 stands for the default and not for uint8.
    NotImplementedIf(call,
                     dequant_dtype.value_or(0) != 0 &&
                         dequant_dtype != elements::kFloat32.torch_code,
                     "a `dequant_dtype` other than float32");
    const Element element = AcceptElement(
        call, "quant_dtype", quant_dtype == 0 ? Code() : quant_dtype,
        {elements::kInt8, elements::kE4M3, elements::kE5M2});
    for (const int64_t hint : tuning_config)
      AcceptRange(call, "tuning_config", hint, -1);
    AcceptOnlyNone(call, "bias", bias, "since it is reserved");
    call.Check(
        weight.size() == 1 && weight_scale.size() == 1 && assist.size() <= 1,
        "`weight`, `weight_scale` and `weight_assist_matrix` take one tensor");
    const Linear experts = AcceptExperts(
        call, x, weight[0], weight_scale[0], "weight_assist_matrix",
        assist.size() == 0 ? Tensor() : assist[0]);
    AcceptRank(call, "weight_scale", weight_scale[0],
               dequant_mode == 1 ? 3 : 2);
    return ApplyExperts(call, experts, x, x_scale, group_list,
                        static_cast<GroupList>(group_list_type.value_or(0)),
                        smooth_scale, element);
  }
};

}  // namespace

CARDLESS_EXPORT(GroupedSwigluQuant, GroupedSwigluQuantV2);

}  // namespace cardless
