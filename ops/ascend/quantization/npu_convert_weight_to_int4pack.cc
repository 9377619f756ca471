// Packs eight int4 values, each given as an int32, into every int32 of the
// result. Values that are given as float32 are packed as float4 into float32.

#include <cstdint>

#include "ops/ascend/quantization/arguments.h"
#include "ops/ascend/quantization/quantize.h"

namespace cardless {
namespace {

struct ConvertWeightToInt4Pack {
  static constexpr auto kOp = "npu::npu_convert_weight_to_int4pack";
  static constexpr auto kSignature =
      "(Tensor weight, int inner_k_tiles=0) -> Tensor";
  static constexpr auto kSizes = "resized(weight, -1, weight.size(-1) // 8)";
  // Packed values may have the bits of an infinity.
  static constexpr bool kOnlyMoves = true;

  static Tensor Plan(Call call, Tensor weight, int64_t /*inner_k_tiles*/) {
    AcceptDtypes(call, "weight", weight, kInt32s | 1 << kCardlessF32);
    if (weight.dtype() == kCardlessF32) {
      ElementType words = elements::kE2M1;
      words.storage = kCardlessF32;
      words.per_word = kInt4sPerWord;
      return Encode(call, QuantizedResult(call, 0, words, weight.sizes()),
                    {words}, weight);
    }
    return PackNibbles(
        call, QuantizedResult(call, 0, elements::kInt4, weight.sizes()),
        call.Cast(weight, kCardlessI8));
  }
};

}  // namespace

CARDLESS_EXPORT(ConvertWeightToInt4Pack);

}  // namespace cardless
