// A matmul of int8, int4, float8 or float4 matrices, followed by dequantization
// or requantization.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/linear.h"
#include "ops/ascend/quantization/scaled_product.h"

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
      "[*broadcast(x1.shape[:-2], x2.shape[:-2]), "
      "fixed(x1.size(-2)) if x1_dtype and x1.stride(-1) != 1 else x1.size(-2), "
      "fixed(x2.size(-1))]";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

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
    const Coded x1 = {"x1", in.x1, in.x1_dtype};
    const Coded x2 = {"x2", in.x2, in.x2_dtype};
    const Coded scale = {"scale", in.scale, in.scale_dtype};
    const Coded token_scale = {"pertoken_scale", in.pertoken_scale,
                               in.pertoken_scale_dtype};
    const BlockSizes blocks = AcceptGroupSizes(call, in.group_sizes);
    const bool has_blocks = in.x1.dtype() == kCardlessI8 &&
                            in.x2.dtype() == kCardlessI8 &&
                            in.scale.rank() > 1 && in.pertoken_scale &&
                            in.pertoken_scale.rank() > 1 &&
                            (in.pertoken_scale.size(-1) > 1 || blocks.n > 1);
    if (has_blocks || AnyNeedsDecoding({x1, x2, scale, token_scale}))
      return Scaled(call, in, {x1, x2, token_scale, scale}, blocks);

    AcceptOnlyNone(call, "y_scale", in.y_scale, "for an `x1` of integers");
    call.Check(blocks.m <= 1 && blocks.n <= 1, "`group_sizes` is ",
               in.group_sizes,
               ", which needs matrices as `scale` and `pertoken_scale`");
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
               .group_size = blocks.k}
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

  static Tensor Scaled(Call call, const Arguments& in, ScaledOperands operands,
                       const BlockSizes& blocks) {
    AcceptDtypes(call, "x1", in.x1, kCodeDtypes);
    AcceptOnlyNone(call, "offset", in.offset, "for float8, float4 or blocks");
    // The vendor packs a lone scale of float32, which drops its low bits.
    if (in.scale.dtype() == kCardlessF32 && !in.pertoken_scale)
      operands.weight_scale.tensor = AsPackedScales(call, in.scale, {});
    operands.bias = in.bias;
    const ScaledProduct product(call, operands, blocks);
    const ElementType element = AcceptElementType(
        call, "output_dtype", in.output_dtype,
        {elements::kInt8, elements::kFloat16, elements::kBFloat16,
         elements::kFloat32, elements::kHiFloat8, elements::kE4M3});
    if (!in.y_scale) return product.Result(element);
    AcceptDtypes(call, "y_scale", in.y_scale, kFloats | kInt64s);
    const Tensor y = product.Result(elements::kFloat32);
    const Tensor y_scale =
        AcceptPerChannel(call, "y_scale", in.y_scale, y.size(-1));
    return Converted(
        call, element,
        Rescale(call, y, y, {.times = UnpackScales(call, y_scale).scale}));
  }
};

}  // namespace

CARDLESS_EXPORT(QuantMatmul);

}  // namespace cardless
