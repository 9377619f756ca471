// The plan that cummax and cummin share.

#ifndef CARDLESS_OPS_ATEN_SCAN_EXTREMUM_H_
#define CARDLESS_OPS_ATEN_SCAN_EXTREMUM_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/scan/lines.h"
#include "ops/lib/common/flat_output.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The last of equal elements wins, and a NaN beats every number.
template <bool kGreatest>
struct RunningExtremum {
  static void Plan(Call call, Tensor self, Tensor values, Tensor indices,
                   int64_t dim) {
    const Lines lines(call, self, dim);
    call.CheckShape("values", values, self.sizes());
    call.CheckShape("indices", indices, self.sizes());
    call.CheckSameDtype(self, values);
    call.Check(indices.dtype() == kCardlessI64,
               "expected Long indices, but got ", indices.dtype());
    const FlatOutput best(call, values);
    const FlatOutput positions(call, indices);
    call.Dispatch<kAnyDtype>(self.dtype(), [&]<typename T>() {
      struct Leader {
        LaneOf<T> value;
        int64_t position;
      };
      const auto kernel = [lines](Run run, View<const T> self, View<T> values,
                                  View<int64_t> indices) {
        lines.Scan(run, Leader{},
                   [from = self.data(), values = values.data(),
                    indices = indices.data()](Leader& leader, int64_t at,
                                              int64_t position) {
                     const auto x = CastElement<LaneOf<T>>(from[at]);
                     if (position == 0 || x != x ||
                         (kGreatest ? x >= leader.value : x <= leader.value))
                       leader = {x, position};
                     values[at] = CastElement<T>(leader.value);
                     indices[at] = leader.position;
                   });
      };
      Launch(call, kernel, Reads(call.Flatten(self)), Writes(best.vector()),
             Writes(positions.vector()));
    });
    best.Finish();
    positions.Finish();
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SCAN_EXTREMUM_H_
