// The launch for rejection samplers, which need a varying number of draws for
// each element.

#ifndef CARDLESS_OPS_ATEN_RANDOM_REJECTION_H_
#define CARDLESS_OPS_ATEN_RANDOM_REJECTION_H_

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/random/stream.h"
#include "ops/lib/common/flat_output.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The batch is small, because most samplers accept their first or second try.
using ElementStream = RandomStream<4>;

// Sets each element of `result` to `sample(stream, parameters...)`. The
// parameters are broadcast to `result`, and everything is computed in fp64.
template <typename... Tensors>
Tensor SampleEach(Call call, Tensor result, auto sample,
                  Tensors... parameters) {
  call.CheckDtype(kFloats, result.dtype());
  const auto kernel = [sample](Run run, View<double> values,
                               auto... parameters) {
    // Each element gets its own range of the sequence, far longer than it
    // needs.
    constexpr int64_t kDrawsPerElement = 1 << 16;
    run.ForEach(values.size(0), 64, [&](int64_t i) {
      ElementStream stream(run, i * kDrawsPerElement);
      values.data()[i] =
          sample(stream, View<const double>(parameters).data()[i]...);
    });
  };
  const auto dense = [&](Tensor parameter) {
    return call.Copy(call.Temporary(kCardlessF64, result.sizes()), parameter);
  };
  const FlatOutput output(call, result, kCardlessF64);
  LaunchRandom(call, kernel, Writes(output.vector()),
               Reads(dense(parameters))...);
  return output.Finish();
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RANDOM_REJECTION_H_
