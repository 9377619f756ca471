// Input feature map reconstruction (IFMR), a calibration method. It tries
// several clipping ranges around a histogram's percentiles, and returns the
// int8 scale and offset with the least squared error.

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <numeric>

#include "core/plugin/kernel.h"
#include "core/plugin/math.h"
#include "core/plugin/simd/simd.h"
#include "ops/ascend/quantization/arguments.h"
#include "ops/lib/common/vectors.h"

namespace cardless {
namespace {

struct Calibration {
  double LossOn(View<const float> data) const {
    using Vector = Lanes<Simd, float>;
    // Each lane has its own sum, in double so that no square overflows.
    std::array<double, kLanesFor<float>> losses = {};
    ForEachVector<kLanesFor<float>>(data.size(0), [&](int64_t i,
                                                      auto... count) {
      const Vector x = Vector::Wrap(LoadLanes(data.data() + i, count...));
      const Vector level = Round<kCardlessToEven>(x / scale) + offset;
      const Vector quantized = Min(127, Max(-128, level));
      const auto errors = ((quantized - offset) * scale - x).value();
      for (int lane = 0; lane < std::min({kLanesFor<float>, count...}); ++lane)
        losses[lane] += static_cast<double>(errors[lane]) * errors[lane];
    });
    return std::accumulate(losses.begin(), losses.end(), 0.0);
  }

  float scale;
  float offset;
};

struct RangeSearch {
  void operator()(Run run, View<float> scale, View<float> offset,
                  View<const float> data, View<const float> least,
                  View<const float> greatest, View<const float> cumsum) const {
    const auto percentile = [&](double share) {
      float bins = 0;
      for (int64_t i = 0; i < cumsum.size(0); ++i) {
        if (cumsum.data()[i] / static_cast<float>(data.size(0)) <
            static_cast<float>(share))
          ++bins;
      }
      return bins / static_cast<float>(cumsum.size(0)) *
                 (*greatest.data() - *least.data()) +
             *least.data();
    };
    const float low = percentile(1 - min_percentile);
    const float high = percentile(max_percentile);
    auto* losses = run.Scratch<double>(steps);
    run.ForEach(steps, data.size(0), [&](int64_t i) {
      losses[i] = Candidate(low, high, i).LossOn(data);
    });
    const Calibration best =
        Candidate(low, high, std::min_element(losses, losses + steps) - losses);
    *scale.data() = best.scale;
    *offset.data() = best.offset;
  }

  Calibration Candidate(float low, float high, int64_t i) const {
    const auto factor =
        static_cast<float>(start + static_cast<double>(i) * step);
    if (!with_offset) {
      const float magnitude =
          std::max(__builtin_fabsf(low), __builtin_fabsf(high));
      return {magnitude * factor / 127, 0};
    }
    low = std::min(low, 0.F);
    float scale = (std::max(high, 0.F) * factor - low) / 255;
    if (scale < std::numeric_limits<float>::epsilon()) scale = 1;
    return {scale, -128 - __builtin_rintf(low / scale)};
  }

  double min_percentile;
  double max_percentile;
  double start;
  double step;
  int64_t steps;
  bool with_offset;
};

struct Ifmr {
  static constexpr auto kOp = "npu::npu_ifmr";
  static constexpr auto kSignature =
      "(Tensor data, Tensor data_min, Tensor data_max, Tensor cumsum, "
      "float min_percentile, float max_percentile, float search_start, "
      "float search_end, float search_step, bool with_offset) "
      "-> (Tensor, Tensor)";
  static constexpr auto kSizes = "[1]";
  // Each step reads all of `data`, so this bounds the time of a call.
  static constexpr int kMostSteps = 4096;

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, data);
    CARDLESS_ARGUMENT(Tensor, data_min);
    CARDLESS_ARGUMENT(Tensor, data_max);
    CARDLESS_ARGUMENT(Tensor, cumsum);
    CARDLESS_ARGUMENT(double, min_percentile);
    CARDLESS_ARGUMENT(double, max_percentile);
    CARDLESS_ARGUMENT(double, search_start);
    CARDLESS_ARGUMENT(double, search_end);
    CARDLESS_ARGUMENT(double, search_step);
    CARDLESS_ARGUMENT(bool, with_offset);
  };

  static std::array<Tensor, 2> Plan(Call call, const Arguments& in) {
    AcceptDtypes(call, "data", in.data, kFloats);
    AcceptShape(call, "data_min", in.data_min, {1});
    AcceptShape(call, "data_max", in.data_max, {1});
    AcceptDtypes(call, "cumsum", in.cumsum, kIntegers);
    AcceptRank(call, "cumsum", in.cumsum, 1);
    call.Check(in.data.numel() > 0 && in.cumsum.numel() > 0,
               "neither `data` nor `cumsum` may be empty");
    const double steps =
        __builtin_ceil((in.search_end - in.search_start) / in.search_step);
    call.Check(in.search_step > 0 && steps >= 1 && steps <= kMostSteps,
               "`search_step` has to lead up from `search_start` to "
               "`search_end` in 1 to ",
               +kMostSteps, " steps");
    const auto reads = [&](Tensor tensor) {
      return Reads(call.Flatten(call.Cast(tensor, kCardlessF32)));
    };
    const Tensor scale = call.Temporary(kCardlessF32, {1});
    const Tensor offset = call.Temporary(kCardlessF32, {1});
    Launch(call,
           RangeSearch{in.min_percentile, in.max_percentile, in.search_start,
                       in.search_step, static_cast<int64_t>(steps),
                       in.with_offset},
           Writes(scale), Writes(offset), reads(in.data), reads(in.data_min),
           reads(in.data_max), reads(in.cumsum));
    return {call.Copy(call.Result(0, in.data.dtype(), {1}), scale),
            call.Copy(call.Result(1, in.data.dtype(), {1}), offset)};
  }
};

}  // namespace

CARDLESS_EXPORT(Ifmr);

}  // namespace cardless
