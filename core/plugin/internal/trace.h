// Records a formula's operations instead of computing them. A formula that is
// instantiated with this backend gives the JIT its IR.

#ifndef CARDLESS_CORE_PLUGIN_INTERNAL_TRACE_H_
#define CARDLESS_CORE_PLUGIN_INTERNAL_TRACE_H_

#include <bit>
#include <cstdint>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/simd/portable.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Trace {
  template <typename T>
  using Value = int32_t;

  template <typename T>
  static int32_t Constant(T value) {
    return tracer->emit(tracer, kCardlessConstant, kDtypeOf<T>, -1, -1, -1,
                        std::bit_cast<BitsOf<T>>(value));
  }

  template <CardlessOpcode kOp, typename T, int kImmediate = 0>
  static int32_t Apply(int32_t a, int32_t b = -1, int32_t c = -1) {
    return tracer->emit(tracer, kOp, kDtypeOf<T>, a, b, c, kImmediate);
  }

  template <typename T>
  static int32_t CallFunction(CardlessLaneFunction function, int32_t a,
                              int32_t b) {
    return tracer->emit(tracer, kCardlessCall, kDtypeOf<T>, a, b, -1,
                        reinterpret_cast<int64_t>(function));
  }

  // The values do not carry the tracer, because a literal in a formula has no
  // other value to take it from.
  static inline thread_local CardlessTracer* tracer = nullptr;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_INTERNAL_TRACE_H_
