// Dequantization of int8 or packed int4 values: (x + offset) * scale.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/quantize.h"

namespace cardless {
namespace {

struct AntiQuant : InFloat32<3> {
  static constexpr auto kOp = "npu::npu_anti_quant";
  static constexpr auto kSignature =
      "(Tensor x, Tensor scale, *, Tensor? offset=None, int? dst_dtype=None, "
      "int? src_dtype=None) -> Tensor";
  static constexpr auto kSizes = "resized(x, -1, fixed(x.size(-1)))";
  static auto Apply(auto x, auto offset, auto scale) {
    return (x + offset) * scale;
  }

  static Tensor Plan(Call call, Tensor x, Tensor scale, Tensor offset,
                     std::optional<int64_t> dst_dtype,
                     std::optional<int64_t> src_dtype) {
    NotImplementedIf(call, x.dtype() == kCardlessU8, "hifloat8");
    AcceptDtypes(call, "x", x, kQuantizedDtypes);
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
    AcceptElementType(
        call, "src_dtype", src_dtype,
        {x.dtype() == kCardlessI8 ? elements::kInt8 : elements::kInt4});
    AcceptDtypes(call, "scale", scale, kFloats);
    AcceptRank(call, "scale", scale, 1);
    AcceptShape(call, "offset", offset, scale.sizes());
    const ElementType element = AcceptElementType(
        call, "dst_dtype", dst_dtype,
        {elements::kFloat16, elements::kBFloat16, elements::kFloat32});
    x = UnpackInt4(call, x);
    return Map<AntiQuant>(
        call,
        {x, Value(AsFloat32(call, offset)).Or(0),
         AsFloat32(call, AcceptPerChannel(call, "scale", scale, x.size(-1)))},
        call.Result(0, element.storage, x.sizes()));
  }
};

}  // namespace

CARDLESS_EXPORT(AntiQuant);

}  // namespace cardless
