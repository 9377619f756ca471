#include "ops/aten/distance/pdist.h"

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/distance/metric.h"

namespace cardless {
namespace {

struct Pdist {
  static constexpr auto kOp = "aten::_pdist_forward";
  static Tensor Plan(Call call, Tensor self, double p) {
    const Dtype type = LaneType(self.dtype());
    const Tensor result = call.Temporary(type, {CountPairs(call, self)});
    const Tensor points = Points(call, self, p);
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      const auto kernel = [p](Run run, View<const T> points, View<T> result) {
        const int64_t count = points.size(0);
        ForEachPoint<T>(run, p, count, count / 2, points.size(1),
                        [&](auto metric, int64_t i) {
                          const T* point = points.row(i).data;
                          T* distance =
                              result.data() + PairIndex(count, i, i + 1);
                          for (int64_t j = i + 1; j < count; ++j)
                            *distance++ = metric.Distance(
                                point, points.data() + j * metric.size);
                        });
      };
      Launch(call, kernel, Reads(points), Writes(result));
    });
    return call.Cast(result, self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(Pdist);

}  // namespace cardless
