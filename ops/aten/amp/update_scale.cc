#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
namespace {

struct UpdateScale {
  static constexpr auto kOp = "aten::_amp_update_scale_";
  // This operator multiplies, but loss scaling does its own overflow handling,
  // so the scale must not be saturated.
  static constexpr bool kOnlyMoves = true;
  static Tensor Plan(Call call, Tensor scale, Tensor streak, Tensor found,
                     double growth, double backoff, int64_t interval) {
    call.Check(scale.numel() == 1 && streak.numel() == 1 &&
                   found.numel() == 1 && scale.dtype() == kCardlessF32 &&
                   streak.dtype() == kCardlessI32 &&
                   found.dtype() == kCardlessF32,
               "expected a float scale, an int growth_tracker and a float "
               "found_inf, each of one element");
    const auto kernel = [=](Run, View<float> scales, View<int32_t> streaks,
                            View<const float> found) {
      float& scale = *scales.data();
      int32_t& streak = *streaks.data();
      if (*found.data() != 0) {
        scale = static_cast<float>(scale * backoff);
        streak = 0;
      } else if (++streak == interval) {
        const auto grown = static_cast<float>(scale * growth);
        if (__builtin_isfinite(grown)) scale = grown;
        streak = 0;
      }
    };
    Launch(call, kernel, Updates(scale), Updates(streak), Reads(found));
    return scale;
  }
};

}  // namespace

CARDLESS_EXPORT(UpdateScale);

}  // namespace cardless
