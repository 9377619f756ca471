#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/linear.h"

namespace cardless {
namespace {

struct QuantMatmul {
  static constexpr auto kOp = "npu::npu_quant_matmul";
  static constexpr auto kSignature =
      "(Tensor x1, Tensor x2, Tensor scale, *, Tensor? offset=None, "
      "Tensor? pertoken_scale=None, Tensor? bias=None, int? output_dtype=None, "
      "int? x1_dtype=None, int? x2_dtype=None, int? pertoken_scale_dtype=None, "
      "int? scale_dtype=None, int[]? group_sizes=None, Tensor? y_scale=None) "
      "-> Tensor";
  static constexpr auto kSizes =
      "[*broadcast(x1.shape[:-2], x2.shape[:-2]), x1.size(-2), "
      "fixed(x2.size(-1))]";

  using Code = std::optional<int64_t>;

  static Tensor Plan(Call call, Tensor x1, Tensor x2, Tensor scale,
                     Tensor offset, Tensor pertoken_scale, Tensor bias,
                     Code output_dtype, Code x1_dtype, Code x2_dtype,
                     Code pertoken_scale_dtype, Code scale_dtype,
                     const Shape& group_sizes, Tensor y_scale) {
    RefuseReinterpretation(call, "x1_dtype", x1_dtype);
    RefuseReinterpretation(call, "x2_dtype", x2_dtype);
    RefuseReinterpretation(call, "pertoken_scale_dtype", pertoken_scale_dtype);
    RefuseReinterpretation(call, "scale_dtype", scale_dtype);
    NotImplementedIf(call, static_cast<bool>(y_scale), "`y_scale`");
    AcceptDtypes(call, "x1", x1, kLevels);
    AcceptRanks(call, "x1", x1, 2, 6);
    AcceptRanks(call, "x2", x2, 2, 6);
    AcceptRanks(call, "scale", scale, 1, 2);
    AcceptDtypes(call, "scale", scale, kWideFloats | kBFloat16s | kInt64s);
    AcceptDtypes(call, "pertoken_scale", pertoken_scale, kWideFloats);
    const Dtype dtype =
        AcceptElement(call, "output_dtype", output_dtype,
                      {elements::kInt8, elements::kFloat16, elements::kBFloat16,
                       elements::kFloat32, elements::kInt32})
            .storage;

    // With int8 times int4, `offset` is what the other products call a bias.
    const bool is_mixed = x1.dtype() != x2.dtype();
    if (is_mixed) AcceptOnlyNone(call, "bias", bias, "for int8 times int4");
    const bool has_batched_bias = bias && bias.rank() == 3;
    Linear linear = Linear{.weight = x2,
                           .bias = is_mixed           ? offset
                                   : has_batched_bias ? Tensor()
                                                      : bias,
                           .scale = scale,
                           .group_size = GroupSize(call, group_sizes)}
                        .Accepted(call, x1.dtype(), UnpackedSizes(x1)[-1], {},
                                  {.x = "x1",
                                   .weight = "x2",
                                   .bias = is_mixed ? "offset" : "bias"});
    const Shape sizes = ProductSizes(x1, linear);
    if (has_batched_bias) {
      call.Check(sizes.size() == 3,
                 "`bias` has 3 dimensions, which needs as "
                 "many in the result, but its shape is ",
                 sizes);
      AcceptDtypes(call, "bias", bias, kFloats | kInt32s);
      AcceptShape(call, "bias", bias, {sizes[0], 1, sizes[2]});
      linear.bias = bias;
    }
    AcceptIntegerOutput(call, dtype, x1, linear, pertoken_scale);

    if (linear.HasDepthGroups(linear.scale) && !is_mixed) {
      AcceptDtypes(call, "offset", offset, 1 << kCardlessF16);
      AcceptShape(call, "offset", offset, scale.sizes());
      if (offset)
        linear.antiquant_offset = Rescaled(call, offset, {.times = -1});
    } else if (!is_mixed) {
      if (dtype != kCardlessI8)
        AcceptOnlyNone(call, "offset", offset, "unless the result is int8");
      AcceptDtypes(call, "offset", offset, kWideFloats);
      if (dtype == kCardlessI8 || (dtype == kCardlessF16 && !pertoken_scale)) {
        linear.scale = AsPackedScales(
            call, linear.scale,
            AcceptPerChannel(call, "offset", offset, linear.columns()));
      }
    }
    return linear.Apply(
        call, call.Result(0, dtype, sizes), x1,
        AsFloat32(call, AcceptPerRow(call, "pertoken_scale", pertoken_scale,
                                     {x1.size(-2)})),
        Groups(call));
  }

  static int64_t GroupSize(Call call, const Shape& group_sizes) {
    if (group_sizes.size() == 0) return 0;
    call.Check(group_sizes.size() == 3,
               "`group_sizes` needs three elements, but is ", group_sizes);
    for (const int64_t size : group_sizes)
      AcceptRange(call, "group_sizes", size, 0, UINT16_MAX);
    NotImplementedIf(call, group_sizes[0] > 1 || group_sizes[1] > 1,
                     "`group_sizes` above 1 for rows or columns");
    return group_sizes[2];
  }
};

}  // namespace

CARDLESS_EXPORT(QuantMatmul);

}  // namespace cardless
