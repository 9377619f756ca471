#include "ops/aten/distance/cdist.h"

#include <cstdint>
#include <optional>

#include "core/plugin/kernel.h"
#include "ops/aten/distance/metric.h"

namespace cardless {
namespace {

struct Cdist {
  static constexpr auto kOp = "aten::_cdist_forward";

  // The mode is only checked. If it asks for a GEMM, PyTorch's `cdist` composes
  // one itself and does not call this operator.
  static Tensor Plan(Call call, Tensor x1, Tensor x2, double p,
                     std::optional<int64_t> compute_mode) {
    const int64_t mode = compute_mode.value_or(0);
    call.Check(mode >= 0 && mode <= 2,
               "possible modes: 0, 1, 2, but was: ", mode);
    const PointSets sets(call, x1, x2, p);
    const Dtype type = LaneType(x1.dtype());
    const Tensor result = call.Temporary(type, sets.distance_sizes);
    if (result.numel() == 0) return call.Cast(result, x1.dtype());
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      const auto kernel = [p](Run run, View<const T> first,
                              View<const T> second, View<T> result) {
        const int64_t partners = second.size(-2);
        ForEachPoint<T>(
            run, p, first.rows(), partners, first.size(-1),
            [&](auto metric, int64_t i) {
              const T* point = first.row(i).data;
              const T* others =
                  second.Slice(i / first.size(-2), second.rank() - 2);
              T* distances = result.row(i).data;
              for (int64_t j = 0; j < partners; ++j)
                distances[j] = metric.Distance(point, others + j * metric.size);
            });
      };
      Launch(call, kernel, Reads(sets.first), Reads(sets.second),
             Writes(result));
    });
    return call.Cast(result, x1.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(Cdist);

}  // namespace cardless
