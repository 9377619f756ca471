// The argument handling that cdist and its backward operator share.

#ifndef CARDLESS_OPS_ATEN_DISTANCE_CDIST_H_
#define CARDLESS_OPS_ATEN_DISTANCE_CDIST_H_

#include "core/plugin/kernel.h"
#include "ops/aten/distance/metric.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Two batches of point sets, with their batch dimensions broadcast together.
struct PointSets {
  PointSets(Call call, Tensor x1, Tensor x2, double p)
      : first(Points(call, x1, p)), second(Points(call, x2, p)) {
    call.CheckSameDtype(x1, x2);
    call.Check(x1.size(-1) == x2.size(-1),
               "X1 and X2 must have the same number of columns. X1: ",
               x1.size(-1), " X2: ", x2.size(-1));
    const Shape both = BroadcastShape(x1, x2);
    const Shape batch = both.First(both.size() - 2);
    first = first.Expand(batch + x1.sizes().From(x1.rank() - 2));
    second = second.Expand(batch + x2.sizes().From(x2.rank() - 2));
    distance_sizes = batch + Shape{x1.size(-2), x2.size(-2)};
  }

  Tensor first;
  Tensor second;
  Shape distance_sizes;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_DISTANCE_CDIST_H_
