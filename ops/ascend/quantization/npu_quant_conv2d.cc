#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/packed_scales.h"
#include "ops/ascend/quantization/quantize.h"

namespace cardless {
namespace {

// A convolution of 8-bit values that is dequantized per output channel. It
// accumulates in float32, whose rounding error is far below that of an fp16
// result.
struct QuantConv2d {
  static constexpr auto kOp = "npu::npu_quant_conv2d";
  static constexpr auto kSignature =
      "(Tensor input, Tensor weight, Tensor scale, int[2] strides=1, "
      "int[2] pads=0, int[2] dilations=1, int groups=1, int offset_x=0, "
      "str round_mode='rint', int? output_dtype=None, Tensor? bias=None, "
      "Tensor? offset=None, int? input_dtype=None, int? weight_dtype=None) "
      "-> Tensor";
  static constexpr auto kSizes =
      "torch.convolution(input.float(), weight.float(), None, strides, pads, "
      "dilations, False, [0], groups)";
  static constexpr DtypeSet kStorageDtypes = kFloat8s;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, input);
    CARDLESS_ARGUMENT(Tensor, weight);
    CARDLESS_ARGUMENT(Tensor, scale);
    CARDLESS_ARGUMENT(Shape, strides);
    CARDLESS_ARGUMENT(Shape, pads);
    CARDLESS_ARGUMENT(Shape, dilations);
    CARDLESS_ARGUMENT(int64_t, groups);
    CARDLESS_ARGUMENT(int64_t, offset_x);
    CARDLESS_ARGUMENT(Text, round_mode);
    CARDLESS_ARGUMENT(std::optional<int64_t>, output_dtype);
    CARDLESS_ARGUMENT(Tensor, bias);
    CARDLESS_ARGUMENT(Tensor, offset);
    CARDLESS_ARGUMENT(std::optional<int64_t>, input_dtype);
    CARDLESS_ARGUMENT(std::optional<int64_t>, weight_dtype);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    call.Check(in.output_dtype.has_value(), "`output_dtype` may not be None");
    const ElementType element =
        AcceptElementType(call, "output_dtype", in.output_dtype,
                          {elements::kFloat16, elements::kBFloat16,
                           elements::kFloat32, elements::kHiFloat8});
    // No chip reads `offset`, and `round_mode` only applies to hifloat8.
    if (element == elements::kHiFloat8) AcceptRounding(call, in.round_mode);
    const auto decoded = [&](const Coded& coded) {
      AcceptDtypes(call, coded.name, coded.tensor, kByteDtypes);
      const ElementType source = coded.AcceptElement(call);
      call.Check(!source.is_nibble(), "`", coded.name, "` may not be ",
                 source.name);
      return Decoded(call, source, coded.tensor);
    };
    const bool is_int8 = in.input.dtype() == kCardlessI8 &&
                         !elements::kHiFloat8.IsNamedBy(in.input_dtype);
    AcceptDtypes(call, "scale", in.scale, kInt64s | kFloats);
    AcceptDtypes(call, "bias", in.bias, is_int8 ? kInt32s : kFloats);
    AcceptRank(call, "input", in.input, 4);
    AcceptRank(call, "weight", in.weight, 4);
    AcceptShape(call, "scale", in.scale, {in.weight.size(0)});
    AcceptShape(call, "bias", in.bias, {in.weight.size(0)});
    AcceptRange(call, "offset_x", in.offset_x, INT8_MIN, INT8_MAX);
    AcceptValues(call, "len(pads)", in.pads.size(), {2});
    for (const int64_t pad : in.pads)
      AcceptRange(call, "pads", pad, 0, INT32_MAX);

    const Tensor padded = Invoke(
        call, "aten::constant_pad_nd",
        decoded({"input", in.input, in.input_dtype}),
        Shape{in.pads[1], in.pads[1], in.pads[0], in.pads[0]}, in.offset_x);
    const Tensor sums =
        Invoke(call, "aten::convolution", padded,
               decoded({"weight", in.weight, in.weight_dtype}),
               AsFloat32(call, in.bias), in.strides, Shape{0, 0}, in.dilations,
               false, Shape{0, 0}, in.groups);
    const Affine affine = {
        .times = UnpackScales(call, in.scale).scale.Unsqueeze(1).Unsqueeze(2)};
    if (element.is_small_float())
      return Quantized(call, 0, element, sums, affine);
    return Rescale(call, call.Result(0, element.storage, sums.sizes()), sums,
                   affine);
  }
};

}  // namespace

CARDLESS_EXPORT(QuantConv2d);

}  // namespace cardless
