// Invoke() calls another operator from a plan.
//
//   const auto [values, indices] =
//       Invoke<2>(call, "aten::sort.stable", self, true, dim);

#ifndef CARDLESS_CORE_PLUGIN_INVOKE_H_
#define CARDLESS_CORE_PLUGIN_INVOKE_H_

#include <array>
#include <cstddef>
#include <type_traits>

#include "core/plugin/abi.h"
#include "core/plugin/call.h"
#include "core/plugin/export.h"
#include "core/plugin/internal/host.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Runs the operator `overload` as part of this call. It takes Tensors, Values,
// Texts, Lists, TensorLists, numbers, dtypes, strings and Shapes, by position,
// and omitted arguments take their defaults. Returns the resulting tensor, or
// an array if there are several.
template <size_t kResults = 1, typename... Arguments>
auto Invoke(Call call, const char* overload, const Arguments&... arguments) {
  const auto boxable = []<typename T>(const T& argument) {
    if constexpr (std::is_class_v<T> && !std::is_same_v<T, Shape>) {
      return Value(argument).abi();
    } else {
      return argument;
    }
  };
  const CardlessValue* results = [&]<typename... T>(const T&... values) {
    return [&](const Boxed<T>&... boxed) {
      const CardlessValue list[] = {boxed.abi()...};
      return Checked(
          host->invoke(call.abi(), overload, list, sizeof...(T), kResults));
    }(Boxed<T>(values)...);
  }(boxable(arguments)...);
  MayGenerate();
  std::array<Tensor, kResults> tensors;
  for (size_t i = 0; i < kResults; ++i)
    tensors[i] = Unbox<Tensor>(call, results[i]);
  if constexpr (kResults == 1) {
    return tensors[0];
  } else {
    return tensors;
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_INVOKE_H_
