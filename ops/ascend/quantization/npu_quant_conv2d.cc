#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/packed_scales.h"
#include "ops/ascend/quantization/quantize.h"

namespace cardless {
namespace {

// The sums are in float32, whose error is far below that of a half.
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

  static Tensor Plan(Call call, Tensor input, Tensor weight, Tensor scale,
                     const Shape& strides, const Shape& pads,
                     const Shape& dilations, int64_t groups, int64_t offset_x,
                     Text round_mode, std::optional<int64_t> output_dtype,
                     Tensor bias, Tensor offset,
                     std::optional<int64_t> input_dtype,
                     std::optional<int64_t> weight_dtype) {
    RefuseReinterpretation(call, "input_dtype", input_dtype);
    RefuseReinterpretation(call, "weight_dtype", weight_dtype);
    call.Check(output_dtype.has_value(), "`output_dtype` may not be None");
    const Element element =
        AcceptElement(call, "output_dtype", output_dtype, {elements::kFloat16});
    AcceptWords(call, "round_mode", round_mode, {"rint"});
    AcceptOnlyNone(call, "offset", offset, "since it is reserved");
    AcceptDtypes(call, "input", input, kInt8s);
    AcceptDtypes(call, "weight", weight, kInt8s);
    AcceptDtypes(call, "scale", scale, kInt64s | kWideFloats);
    AcceptDtypes(call, "bias", bias, kInt32s);
    AcceptRank(call, "input", input, 4);
    AcceptRank(call, "weight", weight, 4);
    AcceptShape(call, "scale", scale, {weight.size(0)});
    AcceptShape(call, "bias", bias, {weight.size(0)});
    AcceptRange(call, "offset_x", offset_x, INT8_MIN, INT8_MAX);
    AcceptValues(call, "len(pads)", pads.size(), {2});
    for (const int64_t pad : pads) AcceptRange(call, "pads", pad, 0, INT32_MAX);

    const Tensor padded =
        Invoke(call, "aten::constant_pad_nd", AsFloat32(call, input),
               Shape{pads[1], pads[1], pads[0], pads[0]}, offset_x);
    const Tensor sums =
        Invoke(call, "aten::convolution", padded, AsFloat32(call, weight),
               AsFloat32(call, bias), strides, Shape{0, 0}, dilations, false,
               Shape{0, 0}, groups);
    return Rescale(
        call, call.Result(0, element.storage, sums.sizes()), sums,
        {.times = UnpackScales(call, scale).scale.Unsqueeze(1).Unsqueeze(2)});
  }
};

}  // namespace

CARDLESS_EXPORT(QuantConv2d);

}  // namespace cardless
