// Steps between two quantized matmuls: dequantization of the first one's sums,
// and GELU fused with quantization.

#include <array>
#include <optional>

#include "ops/ascend/quantization/dynamic.h"
#include "ops/ascend/quantization/linear.h"

namespace cardless {
namespace {

struct DequantBias {
  static constexpr auto kOp = "npu::npu_dequant_bias";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight_scale, Tensor? activation_scale, Tensor? bias, "
      "*, ScalarType? output_dtype=None) -> Tensor";
  static constexpr auto kSizes = "x";

  static Tensor Plan(Call call, Tensor x, Tensor weight_scale,
                     Tensor activation_scale, Tensor bias,
                     std::optional<Dtype> output_dtype) {
    AcceptDtypes(call, "x", x, kInt32s);
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
    AcceptDtypes(call, "weight_scale", weight_scale, kFloats);
    AcceptDtypes(call, "activation_scale", activation_scale, kFloats);
    AcceptDtypes(call, "bias", bias, kFloats | kInt32s);
    AcceptShape(call, "bias", bias, {x.size(-1)});
    const Dtype dtype = output_dtype.value_or(kCardlessF16);
    call.Check(IsFloat(dtype), "`output_dtype` is ", dtype,
               ", but has to be a float dtype");
    if (bias && bias.dtype() == kCardlessI32) {
      x = Invoke(call, "aten::add.Tensor", x, bias);
      bias = {};
    }
    return Map<Dequantization>(
        call,
        {x,
         AsFloat32(call, AcceptPerChannel(call, "weight_scale", weight_scale,
                                          x.size(-1))),
         Value(AsFloat32(call, AcceptPerRow(call, "activation_scale",
                                            activation_scale, RowSizesOf(x))))
             .Or(1),
         Value(AsFloat32(call, bias)).Or(0)},
        call.Result(0, dtype, x.sizes()));
  }
};

struct GeluQuant {
  static constexpr auto kOp = "npu::npu_gelu_quant";
  static constexpr auto kSignature =
      "(Tensor self, *, Tensor? input_scale=None, Tensor? input_offset=None, "
      "str approximate='none', str quant_mode='dynamic', int? dst_type=None, "
      "str round_mode='rint') -> (Tensor, Tensor)";
  static constexpr auto kSizes = "self, self.shape[:-1]";

  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor input_scale,
                                    Tensor input_offset, Text approximate,
                                    Text quant_mode, Code dst_type,
                                    Text round_mode) {
    AcceptDtypes(call, "self", self, kFloats);
    AcceptRanks(call, "self", self, 1, kCardlessMaxRank);
    AcceptDtypes(call, "input_scale", input_scale, kFloats);
    AcceptDtypes(call, "input_offset", input_offset, kFloats);
    AcceptWords(call, "approximate", approximate, {"none", "tanh"});
    const bool is_static =
        AcceptWords(call, "quant_mode", quant_mode, {"dynamic", "static"}) == 1;
    const ElementType element =
        AcceptElementType(call, "dst_type", dst_type,
                          {elements::kInt8, elements::kE4M3, elements::kE5M2,
                           elements::kHiFloat8});
    const bool is_hifloat = element == elements::kHiFloat8;
    call.Check(AcceptRounding(call, round_mode) ==
                   (is_hifloat ? Rounding::kHalfAway : Rounding::kToEven),
               "`round_mode` is '", round_mode, "', but ", element.name,
               " needs '", is_hifloat ? "round" : "rint", "'");
    const Affine affine = {
        .times =
            AcceptPerChannel(call, "input_scale", input_scale, self.size(-1)),
        .plus = AcceptPerChannel(call, "input_offset", input_offset,
                                 self.size(-1))};
    const Tensor y =
        Invoke(call, "aten::gelu", AsFloat32(call, self), approximate);
    if (!is_static)
      return QuantizedRows(
          call, element,
          input_scale ? Rescale(call, y, y, {.times = affine.times}) : y);
    Require(call, "input_scale", input_scale, "for the `quant_mode` 'static'");
    return {Quantized(call, 0, element, y, affine), Tensor()};
  }
};

}  // namespace

CARDLESS_EXPORT(DequantBias, GeluQuant);

}  // namespace cardless
