// Packs scales and offsets into the int64 format that the quantized matmuls
// take.

#include <cstdint>
#include <optional>

#include "ops/ascend/quantization/packed_scales.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

struct TransQuantParam {
  static constexpr auto kOp = "npu::npu_trans_quant_param";
  static constexpr auto kSignature =
      "(Tensor scale, Tensor? offset=None, int? round_mode=0) -> Tensor";
  static constexpr auto kSizes =
      "[offset.size(0)] if offset is not None and scale.shape == (1,) else "
      "scale";

  static Tensor Plan(Call call, Tensor scale, Tensor offset,
                     std::optional<int64_t> round_mode) {
    AcceptDtypes(call, "scale", scale, kFloats);
    AcceptDtypes(call, "offset", offset, kFloats);
    AcceptRanks(call, "offset", offset, 1, kCardlessMaxRank);
    AcceptValues(call, "round_mode", round_mode.value_or(0), {0, 1});
    const bool grows = offset && scale.sizes() == Shape{1};
    const Shape sizes = grows ? Shape{offset.size(0)} : scale.sizes();
    return PackScales(call, call.Result(0, kCardlessI64, sizes), scale,
                      offset ? offset.Expand(sizes) : offset, round_mode == 1);
  }
};

}  // namespace

CARDLESS_EXPORT(TransQuantParam);

}  // namespace cardless
