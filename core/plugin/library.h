// Functions on Lanes that are not inlined, even in generated code: the rarer
// mathematical functions, and any that need a branch or a loop.

#ifndef CARDLESS_CORE_PLUGIN_LIBRARY_H_
#define CARDLESS_CORE_PLUGIN_LIBRARY_H_

#include <cstdint>

#include "core/plugin/dtype.h"
#include "core/plugin/internal/host.h"
#include "core/plugin/ir.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Calls a function of the host's maths library, as in
// `Library<kCardlessSin>(x)`.
template <CardlessFunction kFunction, typename V>
V Library(V a, V b) {
  static_assert(V::kIsFloat);
  static const CardlessLaneFunction kFound =
      host->find_function(kFunction, kDtypeOf<typename V::Scalar>);
  return V::CallFunction(kFound, a, b);
}

template <CardlessFunction kFunction, typename V>
V Library(V x) {
  return Library<kFunction>(x, x);
}

// Calls `Function::Of(a, b)`, which is ordinary C++ on two numbers, for each
// lane. That includes lanes past the end of a tensor, so it must not trap on
// any value.
template <typename Function, typename V>
V EachLane(V a, V b) {
  using T = typename V::Scalar;
  const auto loop = [](void* first, const void* second, int64_t count) {
    T* lanes = static_cast<T*>(first);
    for (int64_t i = 0; i < count; ++i) {
      lanes[i] = Function::Of(lanes[i], static_cast<const T*>(second)[i]);
    }
  };
  return V::CallFunction(loop, a, b);
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_LIBRARY_H_
