// A matmul of int8 or packed int4 matrices, followed by dequantization or
// requantization.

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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, x1);
    CARDLESS_ARGUMENT(Tensor, x2);
    CARDLESS_ARGUMENT(Tensor, scale);
    CARDLESS_ARGUMENT(Tensor, offset);
    CARDLESS_ARGUMENT(Tensor, pertoken_scale);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Code, output_dtype);
    CARDLESS_ARGUMENT(Code, x1_dtype);
    CARDLESS_ARGUMENT(Code, x2_dtype);
    CARDLESS_ARGUMENT(Code, pertoken_scale_dtype);
    CARDLESS_ARGUMENT(Code, scale_dtype);
    CARDLESS_ARGUMENT(Shape, group_sizes);
    CARDLESS_ARGUMENT(Tensor, y_scale);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    RefuseReinterpretation(call, "x1_dtype", in.x1_dtype);
    RefuseReinterpretation(call, "x2_dtype", in.x2_dtype);
    RefuseReinterpretation(call, "pertoken_scale_dtype",
                           in.pertoken_scale_dtype);
    RefuseReinterpretation(call, "scale_dtype", in.scale_dtype);
    NotImplementedIf(call, static_cast<bool>(in.y_scale), "`y_scale`");
    AcceptDtypes(call, "x1", in.x1, kQuantizedDtypes);
    AcceptRanks(call, "x1", in.x1, 2, kCardlessMaxRank);
    AcceptRanks(call, "x2", in.x2, 2, kCardlessMaxRank);
    AcceptRanks(call, "scale", in.scale, 1, 2);
    AcceptDtypes(call, "pertoken_scale", in.pertoken_scale, kFloats);
    const Dtype dtype =
        AcceptElementType(
            call, "output_dtype", in.output_dtype,
            {elements::kInt8, elements::kFloat16, elements::kBFloat16,
             elements::kFloat32, elements::kInt32})
            .storage;

    // For int8 times int4, `offset` holds the compensation that the other
    // operators take as a bias.
    const bool is_mixed = in.x1.dtype() != in.x2.dtype();
    if (is_mixed) AcceptOnlyNone(call, "bias", in.bias, "for int8 times int4");
    const bool has_batched_bias = in.bias && in.bias.rank() == 3;
    Linear linear =
        Linear{.weight = in.x2,
               .bias = is_mixed           ? in.offset
                       : has_batched_bias ? Tensor()
                                          : in.bias,
               .scale = in.scale,
               .group_size = GroupSize(call, in.group_sizes)}
            .Accepted(call, in.x1.dtype(), UnpackedSizes(in.x1)[-1], {},
                      {.x = "x1",
                       .weight = "x2",
                       .bias = is_mixed ? "offset" : "bias"});
    const Shape sizes = MatmulSizes(in.x1, linear);
    if (has_batched_bias) {
      call.Check(sizes.size() == 3,
                 "`bias` has 3 dimensions, which needs as "
                 "many in the result, but its shape is ",
                 sizes);
      AcceptDtypes(call, "bias", in.bias, kFloats | kInt32s);
      AcceptShape(call, "bias", in.bias, {sizes[0], 1, sizes[2]});
      linear.bias = in.bias;
    }
    AcceptIntegerOutput(call, dtype, in.x1, linear, in.pertoken_scale);

    if (linear.HasGroupsAlongK(linear.scale) && !is_mixed) {
      AcceptDtypes(call, "offset", in.offset, kFloats);
      AcceptShape(call, "offset", in.offset, in.scale.sizes());
      if (in.offset)
        linear.antiquant_offset = Rescaled(call, in.offset, {.times = -1});
    } else if (!is_mixed) {
      if (dtype != kCardlessI8)
        AcceptOnlyNone(call, "offset", in.offset, "unless the result is int8");
      AcceptDtypes(call, "offset", in.offset, kFloats);
      if (dtype == kCardlessI8 ||
          (dtype == kCardlessF16 && !in.pertoken_scale)) {
        linear.scale = AsPackedScales(
            call, linear.scale,
            AcceptPerChannel(call, "offset", in.offset, linear.columns()));
      }
    }
    return linear.Apply(
        call, call.Result(0, dtype, sizes), in.x1,
        AsFloat32(call, AcceptPerRow(call, "pertoken_scale", in.pertoken_scale,
                                     {in.x1.size(-2)})),
        RowGroups(call));
  }

  static int64_t GroupSize(Call call, const Shape& group_sizes) {
    if (group_sizes.size() == 0) return 0;
    call.Check(group_sizes.size() == 3,
               "`group_sizes` needs three elements, but is ", group_sizes);
    for (const int64_t size : group_sizes)
      AcceptRange(call, "group_sizes", size, 0, INT32_MAX);
    NotImplementedIf(call, group_sizes[0] > 1 || group_sizes[1] > 1,
                     "`group_sizes` above 1 for rows or columns");
    return group_sizes[2];
  }
};

}  // namespace

CARDLESS_EXPORT(QuantMatmul);

}  // namespace cardless
