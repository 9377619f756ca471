#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/distance/metric.h"
#include "ops/aten/distance/pdist.h"

namespace cardless {
namespace {

struct PdistBackward {
  static constexpr auto kOp = "aten::_pdist_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor self, double p,
                     Tensor pdist) {
    for (const Tensor tensor : {grad, pdist}) {
      call.CheckShape("distances and their gradient", tensor,
                      {CountPairs(call, self)});
      call.CheckSameDtype(self, tensor);
    }
    const Tensor points = Points(call, self, p);
    const Dtype type = LaneType(self.dtype());
    const Tensor result = call.Temporary(type, self.sizes());
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      // Each pair is visited once for each of its points, so that no two
      // threads add to the same sum.
      const auto kernel = [p](Run run, View<const T> points,
                              View<const T> pdist, View<const T> grad,
                              View<T> result) {
        const int64_t count = points.size(0);
        const Row<const T> distances = pdist.row(0);
        const Row<const T> grads = grad.row(0);
        ForEachPoint<T>(
            run, p, count, count, points.size(1), [&](auto metric, int64_t i) {
              const T* point = points.row(i).data;
              T* sum = result.row(i).data;
              for (int64_t k = 0; k < metric.size; ++k) sum[k] = 0;
              for (int64_t j = 0; j < count; ++j) {
                if (j == i) continue;
                const int64_t pair =
                    i < j ? PairIndex(count, i, j) : PairIndex(count, j, i);
                metric.AddGradient(point, points.data() + j * metric.size,
                                   distances[pair], grads[pair], sum);
              }
            });
      };
      Launch(call, kernel, Reads(points), Reads(call.Cast(pdist, type)),
             Reads(call.Cast(grad, type)), Writes(result));
    });
    return call.Cast(result, self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(PdistBackward);

}  // namespace cardless
