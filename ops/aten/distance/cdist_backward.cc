#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/distance/cdist.h"
#include "ops/aten/distance/metric.h"

namespace cardless {
namespace {

struct CdistBackward {
  static constexpr auto kOp = "aten::_cdist_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor x1, Tensor x2, double p,
                     Tensor cdist) {
    const PointSets sets(call, x1, x2, p);
    for (const Tensor tensor : {grad, cdist}) {
      call.CheckShape("distances and their gradient", tensor,
                      sets.distance_sizes);
      call.CheckSameDtype(x1, tensor);
    }
    const Dtype type = LaneType(x1.dtype());
    const Tensor result = call.Temporary(type, sets.first.sizes());
    if (result.numel() == 0) return call.Cast(result, x1.dtype());
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      const auto kernel = [p](Run run, View<const T> first,
                              View<const T> second, View<const T> cdist,
                              View<const T> grad, View<T> result) {
        const int64_t partners = second.size(-2);
        ForEachPoint<T>(run, p, first.rows(), partners, first.size(-1),
                        [&](auto metric, int64_t i) {
                          const T* point = first.row(i).data;
                          const T* others = second.Slice(i / first.size(-2),
                                                         second.rank() - 2);
                          const Row<const T> distances = cdist.row(i);
                          const Row<const T> grads = grad.row(i);
                          T* sum = result.row(i).data;
                          for (int64_t k = 0; k < metric.size; ++k) sum[k] = 0;
                          for (int64_t j = 0; j < partners; ++j)
                            metric.AddGradient(point, others + j * metric.size,
                                               distances[j], grads[j], sum);
                        });
      };
      Launch(call, kernel, Reads(sets.first), Reads(sets.second),
             Reads(call.Cast(cdist, type)), Reads(call.Cast(grad, type)),
             Writes(result));
    });
    return call.Cast(result, x1.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(CdistBackward);

}  // namespace cardless
