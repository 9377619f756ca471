// Generates a dropout bit mask, from a given seed or from the generator.

#include <cstdint>

#include "ops/ascend/random/dropout_mask.h"

namespace cardless {
namespace {

// `self` only selects the device. `parallel` and `sync` only choose the stream
// on which the card does the work, so they do not affect the mask.
struct SeededGenMask {
  static constexpr auto kOp = "npu::_npu_dropout_gen_mask.Tensor";
  static constexpr auto kSignature =
      "(Tensor self, int[] size, float p, int seed, int offset, *, "
      "bool? parallel=True, bool? sync=None) -> Tensor";
  static constexpr auto kSizes = "[(prod(size) + 127) // 128 * 16]";
  static Tensor Plan(Call call, Tensor /*self*/, const Shape& size, double p,
                     int64_t seed, int64_t offset, Value /*parallel*/,
                     Value /*sync*/) {
    return DrawBitMask(call, 0, AcceptSizes(call, "size", size), p,
                       {seed, offset});
  }
};

// The mask is uint8 whatever `dtype` is.
struct GenMask {
  static constexpr auto kOp = "npu::npu_dropout_gen_mask";
  static constexpr auto kSignature =
      "(int[] size, float p, *, ScalarType? dtype=None, Layout? layout=None, "
      "Device? device=None, bool? pin_memory=None) -> Tensor";
  static constexpr auto kSizes = SeededGenMask::kSizes;
  static constexpr bool kRandom = true;
  static Tensor Plan(Call call, const Shape& size, double p, Value /*dtype*/,
                     Value /*layout*/, Value /*device*/, Value /*pin_memory*/) {
    return DrawBitMask(call, 0, AcceptSizes(call, "size", size), p,
                       RandomState::Reserve(call));
  }
};

}  // namespace

CARDLESS_EXPORT(SeededGenMask, GenMask);

}  // namespace cardless
