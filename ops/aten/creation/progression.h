// The arithmetic progressions that arange and range produce.

#ifndef CARDLESS_OPS_ATEN_CREATION_PROGRESSION_H_
#define CARDLESS_OPS_ATEN_CREATION_PROGRESSION_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "ops/aten/creation/sequence.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the start, end and step. For an integer result they are truncated.
class Progression {
 public:
  Progression(Call call, Value start, Value end, Value step)
      : call_(call), start_(start), end_(end), step_(step) {
    const double from = start.number();
    const double to = end.number();
    call.Check(step.number() > 0 || step.number() < 0, "step must be nonzero");
    call.Check(__builtin_isfinite(from) && __builtin_isfinite(to),
               "unsupported range: ", from, " -> ", to);
    call.Check(step.number() > 0 ? to >= from : to <= from,
               "upper bound and lower bound inconsistent with step sign");
  }

  // Returns the number of steps from the start to the end, which may be
  // fractional.
  double Steps() const {
    return (end_.number() - start_.number()) / step_.number();
  }

  // Counts the terms in exact integer arithmetic, with or without the end
  // itself.
  double CountWhole(bool includes_end) const {
    const __int128 step = Whole(step_);
    if (step == 0) call_.Fail(kCardlessValueError, "step must be nonzero");
    const __int128 last = __int128{Whole(end_)} - (includes_end ? 0
                                                   : step > 0   ? 1
                                                                : -1);
    const __int128 count = (last - Whole(start_) + step) / step;
    return static_cast<double>(count);
  }

  Tensor First(double count) const {
    call_.Check(count >= 0 && count < 0x1p63,
                "invalid size, possible overflow?");
    const auto size = static_cast<int64_t>(count);
    if (IsFloat(call_.Destination().dtype())) {
      return Terms<kFloats>(size, start_.number(), step_.number());
    }
    // The arithmetic is unsigned, because step * i may overflow even though the
    // term does not.
    return Terms<kIntegers, uint64_t>(size, Whole(start_), Whole(step_));
  }

 private:
  int64_t Whole(Value number) const {
    return Converted<int64_t>(call_, number, kCardlessI64);
  }

  template <DtypeSet kAccepted, typename Number>
  Tensor Terms(int64_t count, Number start, Number step) const {
    return Tabulate<kAccepted>(call_, count, [=](int64_t i) {
      return start + step * static_cast<Number>(i);
    });
  }

  Call call_;
  Value start_;
  Value end_;
  Value step_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CREATION_PROGRESSION_H_
