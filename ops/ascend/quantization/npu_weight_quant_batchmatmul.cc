#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/linear.h"

namespace cardless {
namespace {

struct WeightQuantBatchMatmul {
  static constexpr auto kOp = "npu::npu_weight_quant_batchmatmul";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor antiquant_scale, "
      "Tensor? antiquant_offset=None, Tensor? quant_scale=None, "
      "Tensor? quant_offset=None, Tensor? bias=None, "
      "int antiquant_group_size=0, int inner_precise=0, "
      "int? weight_dtype=None) -> Tensor";
  static constexpr auto kSizes =
      "[*broadcast(x.shape[:-2], weight.shape[:-2]), x.size(-2), "
      "fixed(weight.size(-1))]";

  static Tensor Plan(Call call, Tensor x, Tensor weight, Tensor antiquant_scale,
                     Tensor antiquant_offset, Tensor quant_scale,
                     Tensor quant_offset, Tensor bias, int64_t group_size,
                     int64_t inner_precise,
                     std::optional<int64_t> weight_dtype) {
    RefuseReinterpretation(call, "weight_dtype", weight_dtype);
    NotImplementedIf(call, antiquant_scale.dtype() == kCardlessI64,
                     "an `antiquant_scale` of int64");
    AcceptValues(call, "inner_precise", inner_precise, {0, 1});
    AcceptDtypes(call, "x", x, kHalves);
    AcceptRanks(call, "x", x, 2, 6);
    AcceptRanks(call, "weight", weight, 2, 6);
    AcceptRanks(call, "antiquant_scale", antiquant_scale, 1, 2);
    call.Check(group_size == 0 || (group_size > 0 && group_size % 32 == 0 &&
                                   group_size < x.size(-1)),
               "`antiquant_group_size` is ", group_size,
               ", but has to be 0, or a multiple of 32 below ", x.size(-1));
    if (bias && bias.rank() == 2 && bias.size(0) == 1) bias = bias.Arrange({1});
    const Linear linear = Linear{.weight = weight,
                                 .bias = bias,
                                 .antiquant_scale = antiquant_scale,
                                 .antiquant_offset = antiquant_offset,
                                 .group_size = group_size}
                              .Accepted(call, x.dtype(), x.size(-1));
    call.Check(group_size > 0 || !linear.HasDepthGroups(linear.antiquant_scale),
               "`antiquant_scale` has the shape ", antiquant_scale.sizes(),
               ", which needs an `antiquant_group_size`");
    const Shape sizes = ProductSizes(x, linear);
    if (!quant_scale) {
      AcceptOnlyNone(call, "quant_offset", quant_offset,
                     "without `quant_scale`");
      return linear.Apply(call, call.Result(0, x.dtype(), sizes), x, {},
                          Groups(call));
    }
    AcceptDtypes(call, "quant_scale", quant_scale, kWideFloats | kInt64s);
    AcceptDtypes(call, "quant_offset", quant_offset, kWideFloats);
    AcceptShape(call, "quant_offset", quant_offset, quant_scale.sizes());
    const Scales scales = UnpackScales(
        call,
        AsPackedScales(
            call, AcceptPerChannel(call, "quant_scale", quant_scale, sizes[-1]),
            AcceptPerChannel(call, "quant_offset", quant_offset, sizes[-1])));
    return Quantized(call, 0, elements::kInt8,
                     linear.Apply(call, call.Temporary(kCardlessF32, sizes), x,
                                  {}, Groups(call)),
                     {.times = scales.scale, .plus = scales.offset});
  }
};

}  // namespace

CARDLESS_EXPORT(WeightQuantBatchMatmul);

}  // namespace cardless
