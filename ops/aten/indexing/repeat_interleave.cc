#include <cstdint>
#include <optional>

#include "core/plugin/kernel.h"
#include "ops/lib/indexing/operands.h"

namespace cardless {
namespace {

// Writes the prefix sums of `repeats` to `starts`, beginning with 0.
void SumRepeats(Run run, View<const int64_t> repeats, View<int64_t> starts) {
  const Row<const int64_t> counts = repeats.row(0);
  int64_t total = starts.data()[0] = 0;
  for (int64_t i = 0; i < repeats.size(0); ++i) {
    if (counts[i] < 0 || counts[i] > INT64_MAX - total) {
      // A total of -1 matches no result's size, so nothing is written later.
      starts.data()[repeats.size(0)] = -1;
      return run.Fail(kCardlessRuntimeError,
                      "repeats can not be negative or overflow, but one is ",
                      counts[i]);
    }
    starts.data()[i + 1] = total += counts[i];
  }
}

void WritePositions(Run run, View<const int64_t> starts, View<int64_t> result) {
  const int64_t count = starts.size(0) - 1;
  const int64_t length = result.size(0);
  const int64_t* start = starts.data();
  if (start[count] != length) {
    return run.Fail(kCardlessRuntimeError,
                    "allocated size does not match required size: output_size "
                    "is ",
                    length, ", but the repeats add up to ", start[count]);
  }
  int64_t* positions = result.data();
  run.ForEach(count, length / count + 1, [&](int64_t i) {
    const int64_t end = start[i + 1];
    for (int64_t at = start[i]; at < end; ++at) positions[at] = i;
  });
}

struct RepeatInterleave {
  static constexpr auto kOp = "aten::repeat_interleave.Tensor";
  static Tensor Plan(Call call, Tensor repeats,
                     std::optional<int64_t> output_size) {
    call.Check(repeats.rank() == 1,
               "repeat_interleave only accept 1D vector as repeat");
    call.CheckDtype(kAnyIndex, repeats.dtype());
    const int64_t count = repeats.size(0);
    if (count == 0) return call.Result(0, repeats.dtype(), {0});
    const Tensor starts = call.Temporary(kCardlessI64, {count + 1});
    Launch(
        call, [](Run run, auto... views) { SumRepeats(run, views...); },
        Reads(LongIndex(call, repeats)), Writes(starts));
    const int64_t length =
        output_size ? *output_size
                    : call.ReadCount(starts.Narrow(0, count, 1), INT64_MAX);
    const Tensor positions = call.Temporary(kCardlessI64, {length});
    Launch(
        call, [](Run run, auto... views) { WritePositions(run, views...); },
        Reads(starts), Writes(positions));
    return call.Cast(positions, repeats.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(RepeatInterleave);

}  // namespace cardless
