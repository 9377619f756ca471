#include <bit>
#include <cstdint>
#include <optional>

#include "core/plugin/kernel.h"
#include "ops/aten/random/stream.h"
#include "ops/lib/common/flat_output.h"
#include "ops/lib/common/value_range.h"

namespace cardless {
namespace {

// Returns the greatest number not above `value` that has at most `digits`
// significant bits.
__int128 RoundedDown(__int128 value, int digits) {
  const auto width = static_cast<int>(
      std::bit_width(static_cast<uint64_t>(value < 0 ? -value : value)));
  return width > digits ? value >> (width - digits) << (width - digits) : value;
}

struct RandomFrom {
  static constexpr auto kOp = "aten::random_.from";
  static Tensor Plan(Call call, Tensor self, int64_t from,
                     std::optional<int64_t> to, Value /*generator*/) {
    const Dtype dtype = self.dtype();
    const ValueRange range(dtype);
    int64_t last = from == INT64_MIN ? INT64_MAX : range.last_whole();
    if (to) {
      call.Check(from < *to,
                 "random_ expects 'from' to be less than 'to', but got from=",
                 from, " >= to=", *to);
      last = *to - 1;
    }
    call.Check(range.Holds(static_cast<double>(from)),
               "from is out of bounds for ", dtype);
    call.Check(range.Holds(static_cast<double>(last)),
               "to - 1 is out of bounds for ", dtype);

    // The bounds are rounded inward, so that converting a draw to a
    // floating-point dtype cannot take it out of the interval.
    const __int128 low = -RoundedDown(-__int128{from}, range.digits());
    const __int128 high = RoundedDown(last, range.digits());
    call.Check(low <= high, "random_ found no number of type ", dtype, " from ",
               from, " to ", last);
    const auto first = static_cast<uint64_t>(low);
    const auto span = static_cast<uint64_t>(high - low);

    const FlatOutput output(call, self);
    call.Dispatch<kAnyDtype>(dtype, [&]<typename T>() {
      const auto kernel = [=](Run run, View<T> values) {
        run.ForRanges(values.size(0), 16, [&](int64_t begin, int64_t end) {
          RandomStream stream(run, begin);
          for (int64_t i = begin; i < end; ++i) {
            values.data()[i] =
                CastElement<T>(static_cast<int64_t>(first + stream.UpTo(span)));
          }
        });
      };
      LaunchRandom(call, kernel, Writes(output.vector()));
    });
    return output.Finish();
  }
};

struct RandomTo {
  static constexpr auto kOp = "aten::random_.to";
  static Tensor Plan(Call call, Tensor self, int64_t to, Value generator) {
    return RandomFrom::Plan(call, self, 0, to, generator);
  }
};

struct Random {
  static constexpr auto kOp = "aten::random_";
  static Tensor Plan(Call call, Tensor self, Value generator) {
    return RandomFrom::Plan(call, self, 0, std::nullopt, generator);
  }
};

}  // namespace

CARDLESS_EXPORT(RandomFrom, RandomTo, Random);

}  // namespace cardless
