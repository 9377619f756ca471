// Functions on Lanes that are calls, in generated code too: the long tail of
// maths, and whatever needs a branch or a loop.

#ifndef CARDLESS_CORE_PLUGIN_LIBRARY_H_
#define CARDLESS_CORE_PLUGIN_LIBRARY_H_

#include <cstdint>

#include "core/plugin/dtype.h"
#include "core/plugin/host.h"
#include "core/plugin/ir.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A function of the host's library, as in `Library<kCardlessSin>(x)`.
template <CardlessFunction kFunction, typename V>
V Library(V a, V b) {
  static_assert(V::kIsFloat);
  static const CardlessLaneFunction kFound =
      host->find_function(kFunction, kDtypeOf<typename V::Scalar>);
  return V::Call(kFound, a, b);
}

template <CardlessFunction kFunction, typename V>
V Library(V x) {
  return Library<kFunction>(x, x);
}

// `Function::Of(a, b)`, which is ordinary C++ on two numbers. It also gets
// lanes past a tensor's end, so it must not trap on any value.
template <typename Function, typename V>
V EachLane(V a, V b) {
  using T = typename V::Scalar;
  const auto loop = [](void* first, const void* second, int64_t count) {
    T* lanes = static_cast<T*>(first);
    for (int64_t i = 0; i < count; ++i) {
      lanes[i] = Function::Of(lanes[i], static_cast<const T*>(second)[i]);
    }
  };
  return V::Call(loop, a, b);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_LIBRARY_H_
