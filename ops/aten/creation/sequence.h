// Helpers for operators that fill their `out=` tensor with a function of the
// element's index.

#ifndef CARDLESS_OPS_ATEN_CREATION_SEQUENCE_H_
#define CARDLESS_OPS_ATEN_CREATION_SEQUENCE_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/flat_output.h"
#include "ops/lib/common/value_range.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Sets element i of the destination to `term(i)`. A destination that already
// has `count` elements keeps its shape.
template <DtypeSet kAccepted>
Tensor Tabulate(Call call, int64_t count, auto term) {
  const Tensor out = call.Destination();
  const Dtype dtype = out.dtype();
  const FlatOutput output(
      call, out.numel() == count ? out : call.Result(0, dtype, {count}));
  call.Dispatch<kAccepted>(dtype, [&]<typename T>() {
    const auto kernel = [term](Run run, View<T> values) {
      run.ForRanges(values.size(0), 1,
                    [term, data = values.data()](int64_t begin, int64_t end) {
                      for (int64_t i = begin; i < end; ++i) {
                        data[i] = CastElement<T>(term(i));
                      }
                    });
    };
    Launch(call, kernel, Writes(output.vector()));
  });
  return output.Finish();
}

// Converts `number` to `dtype` and then to Wide. Fails if it does not fit
// `dtype`.
template <typename Wide>
Wide Converted(Call call, Value number, Dtype dtype) {
  const double real = number.number();
  // PyTorch lets a negative number wrap around in uint8.
  call.Check(ValueRange(dtype).Holds(dtype == kCardlessU8 ? __builtin_fabs(real)
                                                          : real) ||
                 (IsFloat(dtype) && !__builtin_isfinite(real)),
             "value ", real, " cannot be converted to type ", dtype,
             " without overflow");
  Wide wide = 0;
  VisitDtype(dtype, [&]<typename T>() {
    wide = CastElement<Wide>(IsFloat(number.dtype())
                                 ? CastElement<T>(real)
                                 : CastElement<T>(number.abi().integer));
  });
  return wide;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CREATION_SEQUENCE_H_
