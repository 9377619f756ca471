#include <array>
#include <cstdint>

#include "core/plugin/export.h"
#include "core/plugin/invoke.h"
#include "ops/aten/sorting/ranking.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
namespace {

// Picks the lower of the two middle elements. Unless kSkipsNan is set, a row
// with NaNs gives its first NaN.
template <bool kSkipsNan>
struct MedianAlong {
  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t dim,
                                    bool keepdim) {
    call.CheckDtype(kNumbers, self.dtype());
    return PickOne(call, self, dim, keepdim,
                   [skips = kSkipsNan](const Entries& entries, int64_t nans) {
                     const int64_t numbers = entries.size() - nans;
                     const int64_t place =
                         nans > 0 && !skips ? numbers : (numbers - 1) / 2;
                     entries.SortPlaces(place, place + 1);
                     return place;
                   });
  }
};

template <bool kSkipsNan>
struct MedianOfAll {
  static Tensor Plan(Call call, Tensor self) {
    if (self.numel() > 0) {
      return MedianAlong<kSkipsNan>::Plan(call, call.Flatten(self), 0,
                                          /*keepdim=*/false)[0];
    }
    const Tensor nan =
        Invoke(call, "aten::fill_.Scalar", call.Temporary(kCardlessF32, {}),
               __builtin_nan(""));
    return call.Cast(nan, self.dtype());
  }
};

struct Median : MedianOfAll</*kSkipsNan=*/false> {
  static constexpr auto kOp = "aten::median";
};

struct MedianDim : MedianAlong</*kSkipsNan=*/false> {
  static constexpr auto kOp = "aten::median.dim";
};

struct Nanmedian : MedianOfAll</*kSkipsNan=*/true> {
  static constexpr auto kOp = "aten::nanmedian";
};

struct NanmedianDim : MedianAlong</*kSkipsNan=*/true> {
  static constexpr auto kOp = "aten::nanmedian.dim";
};

}  // namespace

CARDLESS_EXPORT(Median, MedianDim, Nanmedian, NanmedianDim);

}  // namespace cardless
