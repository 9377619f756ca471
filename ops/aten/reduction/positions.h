// The reductions that return the index of a maximum or a minimum.

#ifndef CARDLESS_OPS_ATEN_REDUCTION_POSITIONS_H_
#define CARDLESS_OPS_ATEN_REDUCTION_POSITIONS_H_

#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/dims.h"
#include "core/plugin/kernel.h"
#include "ops/aten/reduction/leaders.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Writes the maximum or minimum of each row and the index of its first
// occurrence. A NaN beats every number. The results are contiguous, and
// `values` may be absent.
template <bool kGreatest>
void FindExtremes(Call call, Tensor rows, Tensor values, Tensor indices) {
  call.Dispatch<kAnyDtype>(rows.dtype(), [&]<typename T>() {
    const auto kernel = [](Run run, View<const T> rows, View<T> values,
                           View<int64_t> indices) {
      if (rows.numel() == 0) return;
      LeaderSearch<kGreatest, T>(rows).Find(
          run, values ? values.data() : nullptr, indices.data());
    };
    Launch(call, kernel, Reads(rows), Writes(values), Writes(indices));
  });
}

// This is the plan of max.dim and min.dim.
template <bool kGreatest>
struct ExtremumWithIndex {
  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t dim,
                                    bool keepdim) {
    const ReducedDims reduced(call, self, {dim}, keepdim);
    reduced.CheckNotEmpty();
    const Tensor values = reduced.Result(0, self.dtype());
    const Tensor indices = reduced.Result(1, kCardlessI64);
    FindExtremes<kGreatest>(call, self.MoveLast(call.WrapDim(dim, self.rank())),
                            values, indices);
    return {values, indices};
  }
};

// This is the plan of argmax and argmin.
template <bool kGreatest>
struct ArgExtremum {
  static Tensor Plan(Call call, Tensor self, std::optional<int64_t> dim,
                     bool keepdim) {
    call.CheckDtype(kNumbers, self.dtype());
    if (!dim && self.numel() == 0)
      call.Fail(
          kCardlessIndexError,
          "Expected reduction dim to be specified for input.numel() == 0.");
    const ReducedDims reduced(call, self, dim ? Shape{*dim} : Shape(), keepdim);
    reduced.CheckNotEmpty();
    const Tensor indices = reduced.Result(0, kCardlessI64);
    const Tensor rows = dim ? self.MoveLast(call.WrapDim(*dim, self.rank()))
                            : call.Flatten(self);
    FindExtremes<kGreatest>(call, rows, {}, indices);
    return indices;
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_REDUCTION_POSITIONS_H_
