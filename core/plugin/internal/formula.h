// Turns one generic function into a CardlessFormula for both compile modes.

#ifndef CARDLESS_CORE_PLUGIN_INTERNAL_FORMULA_H_
#define CARDLESS_CORE_PLUGIN_INTERNAL_FORMULA_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/internal/formula_loop.h"
#include "core/plugin/internal/lanes.h"
#include "core/plugin/internal/trace.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// `Function` has `template <typename V> static auto Evaluate(auto... inputs)`,
// which takes kInputs values of type V and returns a V or an array of them.
// In the step of a reduction, the first kStateCount of both are accumulators.
template <typename Function, size_t kInputCount, DtypeSet kDtypes,
          size_t kStateCount = 0>
class Formula {
  template <typename, typename>
  friend class FormulaLoop;

  static constexpr size_t kInputs = kInputCount;
  static constexpr size_t kStates = kStateCount;
  using Inputs = std::make_index_sequence<kInputs>;

  template <typename V, size_t... kIndex>
  static auto Evaluate([[maybe_unused]] auto input,
                       std::index_sequence<kIndex...>) {
    // std::array's deduction copies an array, and wraps a single value in one.
    return std::array{
        Function::template Evaluate<V>(V::Wrap(input(kIndex))...)};
  }

  template <typename T>
  static constexpr bool kNeedsLanesOf =
      (kDtypes & (kDtypeOf<T> == kCardlessI32   ? kAnyDtype & ~kFloats
                  : kDtypeOf<T> == kCardlessF32 ? kFloats
                                                : 1U << kDtypeOf<T>)) != 0;

  using AnyLanes =
      Lanes<Trace, std::conditional_t<kNeedsLanesOf<float>, float, int32_t>>;
  static constexpr size_t kOutputs =
      sizeof(
          Evaluate<AnyLanes>(std::declval<int32_t (*)(size_t)>(), Inputs())) /
      sizeof(AnyLanes);
  static_assert(kInputs + kOutputs <= kCardlessMaxOperands);

  template <typename T>
  static auto Compute(auto input) {
    return Evaluate<Lanes<Simd, T>>(input, Inputs());
  }

  template <typename T>
  static constexpr CardlessLoop LoopOrNull() {
    if constexpr (kNeedsLanesOf<T>) return FormulaLoop<Formula, T>::Run;
    return nullptr;
  }

  template <typename T>
  static void TraceAs(const int32_t* inputs, int32_t* outputs) {
    if constexpr (kNeedsLanesOf<T>) {
      const auto input = [&](size_t k) { return inputs[k]; };
      for (const auto output : Evaluate<Lanes<Trace, T>>(input, Inputs())) {
        *outputs++ = output.value();
      }
    }
  }

  static void TraceTo(CardlessTracer* tracer, Dtype type, const int32_t* inputs,
                      int32_t* outputs) {
    Trace::tracer = tracer;
    if (type == kCardlessI32) TraceAs<int32_t>(inputs, outputs);
    if (type == kCardlessI64) TraceAs<int64_t>(inputs, outputs);
    if (type == kCardlessF32) TraceAs<float>(inputs, outputs);
    if (type == kCardlessF64) TraceAs<double>(inputs, outputs);
  }

 public:
  static constexpr CardlessFormula kAbi = {
      .struct_size = sizeof(CardlessFormula),
      .input_count = kInputs,
      .output_count = kOutputs,
      .dtypes = kDtypes,
      .trace = TraceTo,
      .i32 = LoopOrNull<int32_t>(),
      .i64 = LoopOrNull<int64_t>(),
      .f32 = LoopOrNull<float>(),
      .f64 = LoopOrNull<double>(),
      .stored_dtypes = 1 << kCardlessI32 | 1 << kCardlessI64 | kWideFloats |
                       NativeMemory::kCheapDtypes,
  };
};

// Counts the parameters of a generic function, by trying ever longer argument
// lists. `Probe` is callable with exactly the lists that the function accepts.
template <typename Probe, DtypeSet kDtypes, typename... Tried>
constexpr size_t Arity() {
  if constexpr (requires(Tried... arguments) { Probe()(arguments...); }) {
    return sizeof...(Tried);
  } else if constexpr (sizeof...(Tried) == kCardlessMaxOperands) {
    static_assert(sizeof...(Tried) == 0,
                  "A formula is a static function of fewer than 16 `auto` "
                  "arguments.");
    return 0;
  } else {
    using T = std::conditional_t<(kDtypes & kFloats) != 0, float, int32_t>;
    return Arity<Probe, kDtypes, Tried..., Lanes<Trace, T>>();
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_INTERNAL_FORMULA_H_
