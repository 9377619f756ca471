// The plan that isposinf, isneginf and signbit share.

#ifndef CARDLESS_OPS_ATEN_COMPARISON_PREDICATE_H_
#define CARDLESS_OPS_ATEN_COMPARISON_PREDICATE_H_

#include "core/plugin/pointwise.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// An elementwise test whose `out=` tensor has to be bool.
template <typename Op>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): never constructed.
struct Predicate : Pointwise<1, Promote::kCompare> {
  static Tensor Plan(Call call, Tensor self) {
    const Tensor out = call.Destination();
    call.Check(!out || out.dtype() == kCardlessBool,
               "does not support non-boolean outputs");
    return Map<Op>(call, {self}, out);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_COMPARISON_PREDICATE_H_
