// Turns one generic function into a CardlessFormula for both compile modes.

#ifndef CARDLESS_CORE_PLUGIN_FORMULA_H_
#define CARDLESS_CORE_PLUGIN_FORMULA_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/backends.h"
#include "core/plugin/dtype.h"
#include "core/plugin/lanes.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// `Function` has `template <typename V> static auto Evaluate(auto... inputs)`,
// which takes kInputs values of type V and returns a V or an array of them.
template <typename Function, size_t kInputs, DtypeSet kDtypes>
class Formula {
  using Inputs = std::make_index_sequence<kInputs>;

  template <typename V, size_t... kIndex>
  static auto Evaluate([[maybe_unused]] auto input,
                       std::index_sequence<kIndex...>) {
    // An array stays itself here, and one value becomes an array.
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
  static constexpr size_t kOperands = kInputs + kOutputs;
  static_assert(kOperands <= kCardlessMaxOperands);

  template <typename T>
  [[gnu::flatten]] static void Loop(const CardlessLanes* operands, int64_t rows,
                                    int64_t row_bytes) {
    // A copy, so that the compiler need not reload it after each store.
    CardlessLanes lanes[kOperands];
    __builtin_memcpy(lanes, operands, sizeof lanes);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < row_bytes; i += CARDLESS_REGISTER_BYTES) {
        const auto load = [&](size_t k) {
          return Simd::Load<T>(lanes[k].data + (i & lanes[k].mask));
        };
        const auto outputs = Evaluate<Lanes<Simd, T>>(load, Inputs());
#pragma GCC unroll 16
        for (size_t k = 0; k < kOutputs; ++k) {
          Simd::Store(lanes[kInputs + k].data + i, outputs[k].value());
        }
      }
#pragma GCC unroll 16
      for (CardlessLanes& operand : lanes) operand.data += operand.row_step;
    }
  }

  template <typename T>
  static constexpr CardlessLoop LoopOrNull() {
    if constexpr (kNeedsLanesOf<T>) return Loop<T>;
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
  };
};

// How many arguments a generic function takes. `Probe` is callable with just
// those that the function accepts.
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

#endif  // CARDLESS_CORE_PLUGIN_FORMULA_H_
