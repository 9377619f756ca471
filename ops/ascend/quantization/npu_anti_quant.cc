// Dequantization of int8, int4 or 8-bit floats: (x + offset) * scale.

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
  static constexpr DtypeSet kStorageDtypes = kFloat8s;
  static auto Apply(auto x, auto offset, auto scale) {
    return (x + offset) * scale;
  }

  static Tensor Plan(Call call, Tensor x, Tensor scale, Tensor offset,
                     std::optional<int64_t> dst_dtype,
                     std::optional<int64_t> src_dtype) {
    AcceptDtypes(call, "x", x, kCodeDtypes);
    AcceptRanks(call, "x", x, 1, kCardlessMaxRank);
    const ElementType source =
        AcceptElementType(call, "src_dtype", src_dtype,
                          {x.dtype() == kCardlessU8 ? elements::kHiFloat8
                                                    : ElementOf(x.dtype())});
    AcceptDtypes(call, "scale", scale, kFloats);
    AcceptRank(call, "scale", scale, 1);
    AcceptShape(call, "offset", offset, scale.sizes());
    const Dtype dtype = AcceptFloatType(call, "dst_dtype", dst_dtype);
    x = source.is_small_float() ? Decoded(call, source, x)
                                : UnpackInt4(call, x);
    return Map<AntiQuant>(
        call,
        {x, Value(AsFloat32(call, offset)).Or(0),
         AsFloat32(call, AcceptPerChannel(call, "scale", scale, x.size(-1)))},
        call.Result(0, dtype, x.sizes()));
  }
};

}  // namespace

CARDLESS_EXPORT(AntiQuant);

}  // namespace cardless
