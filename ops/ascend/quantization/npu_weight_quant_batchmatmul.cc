// Weight-only quantized matmul: a float input times a weight of 8 or 4 bits,
// which is dequantized first.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/scaled_product.h"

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
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, antiquant_scale);
    CARDLESS_ARGUMENT(Tensor, antiquant_offset);
    CARDLESS_ARGUMENT(Tensor, quant_scale);
    CARDLESS_ARGUMENT(Tensor, quant_offset);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(int64_t, antiquant_group_size);
    CARDLESS_ARGUMENT(int64_t, inner_precise);
    CARDLESS_ARGUMENT(std::optional<int64_t>, weight_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    Tensor bias = in.bias;
    AcceptValues(call, "inner_precise", in.inner_precise, {0, 1});
    AcceptDtypes(call, "x", in.x, kFloats);
    AcceptRanks(call, "x", in.x, 2, kCardlessMaxRank);
    AcceptRanks(call, "weight", in.weight, 2, kCardlessMaxRank);
    AcceptRanks(call, "antiquant_scale", in.antiquant_scale, 1, 2);
    AcceptRange(call, "antiquant_group_size", in.antiquant_group_size, 0,
                INT32_MAX);
    if (bias && bias.rank() == 2 && bias.size(0) == 1) bias = bias.Arrange({1});
    const Coded weight = {"weight", in.weight, in.weight_dtype};
    if (in.weight.dtype() == kCardlessF32 || AnyNeedsDecoding({weight})) {
      const char* const when = "for a `weight` of float8 or float4";
      AcceptOnlyNone(call, "antiquant_offset", in.antiquant_offset, when);
      AcceptOnlyNone(call, "quant_scale", in.quant_scale, when);
      AcceptOnlyNone(call, "quant_offset", in.quant_offset, when);
      return ScaledProduct(
                 call,
                 {.x = {"x", in.x},
                  .weight = weight,
                  .weight_scale = {"antiquant_scale", in.antiquant_scale},
                  .bias = bias},
                 {.k = in.antiquant_group_size})
          .Result(ElementOf(in.x.dtype()));
    }
    // A packed scale goes with an offset of integers.
    const bool is_packed = in.antiquant_scale.dtype() == kCardlessI64;
    const Linear linear =
        Linear{.weight = in.weight,
               .bias = bias,
               .antiquant_scale =
                   is_packed ? UnpackScales(call, in.antiquant_scale).scale
                             : in.antiquant_scale,
               .antiquant_offset = is_packed
                                       ? AsFloat32(call, in.antiquant_offset)
                                       : in.antiquant_offset,
               .group_size = in.antiquant_group_size}
            .Accepted(call, in.x.dtype(), in.x.size(-1));
    call.Check(in.antiquant_group_size > 0 ||
                   !linear.HasGroupsAlongK(linear.antiquant_scale),
               "`antiquant_scale` has the shape ", in.antiquant_scale.sizes(),
               ", which needs an `antiquant_group_size`");
    const Shape sizes = MatmulSizes(in.x, linear);
    if (!in.quant_scale) {
      AcceptOnlyNone(call, "quant_offset", in.quant_offset,
                     "without `quant_scale`");
      return linear.Apply(call, call.Result(0, in.x.dtype(), sizes), in.x, {},
                          RowGroups(call));
    }
    AcceptDtypes(call, "quant_scale", in.quant_scale, kFloats | kInt64s);
    AcceptDtypes(call, "quant_offset", in.quant_offset, kFloats);
    AcceptShape(call, "quant_offset", in.quant_offset, in.quant_scale.sizes());
    const Scales scales = UnpackScales(
        call, AsPackedScales(call,
                             AcceptPerChannel(call, "quant_scale",
                                              in.quant_scale, sizes[-1]),
                             AcceptPerChannel(call, "quant_offset",
                                              in.quant_offset, sizes[-1])));
    return Quantized(call, 0, elements::kInt8,
                     linear.Apply(call, call.Temporary(kCardlessF32, sizes),
                                  in.x, {}, RowGroups(call)),
                     {.times = scales.scale, .plus = scales.offset});
  }
};

}  // namespace

CARDLESS_EXPORT(WeightQuantBatchMatmul);

}  // namespace cardless
