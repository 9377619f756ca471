#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/random/stream.h"
#include "ops/lib/common/flat_output.h"
#include "ops/lib/common/value_range.h"

namespace cardless {
namespace {

struct Randperm {
  static constexpr auto kOp = "aten::randperm.generator_out";
  static Tensor Plan(Call call, int64_t n, Value /*generator*/) {
    const Dtype dtype = call.Destination().dtype();
    call.Check(n >= 0, "n must be non-negative, got ", n);
    call.CheckDtype(kNumbers, dtype);
    // PyTorch accepts any n for bf16, and lets the values round.
    const int64_t last = ValueRange(dtype).last_whole();
    call.Check(n - 1 <= last || dtype == kCardlessBF16,
               "n cannot be greater than ", static_cast<double>(last) + 1,
               " for ", dtype, " type.");

    // This is the inside-out Fisher-Yates shuffle, which fills the vector as it
    // goes.
    const auto kernel = [n](Run run, View<int64_t> vector) {
      int64_t* order = vector.data();
      RandomStream stream(run, 0);
      for (int64_t i = 0; i < n; ++i) {
        int64_t& other = order[stream.UpTo(i)];
        order[i] = other;
        other = i;
      }
    };
    const FlatOutput output(call, call.Result(0, dtype, {n}), kCardlessI64);
    LaunchRandom(call, kernel, Writes(output.vector()));
    return output.Finish();
  }
};

}  // namespace

CARDLESS_EXPORT(Randperm);

}  // namespace cardless
