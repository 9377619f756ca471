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
#include "core/plugin/internal/lanes.h"
#include "core/plugin/internal/trace.h"
#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Marks a function as the step of a reduction: its first input and its only
// output are the accumulator.
struct ReductionStep {};

// `Function` has `template <typename V> static auto Evaluate(auto... inputs)`,
// which takes kInputs values of type V and returns a V or an array of them.
template <typename Function, size_t kInputs, DtypeSet kDtypes>
class Formula {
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
  static constexpr size_t kOperands = kInputs + kOutputs;
  static_assert(kOperands <= kCardlessMaxOperands);

  // Steps through one row of every operand, kCardlessVectorBytes at a time. On
  // a narrower ISA each step covers several registers.
  template <typename T>
  class Walk {
   public:
    static constexpr int kVectors =
        kCardlessVectorBytes / CARDLESS_REGISTER_BYTES;

    Walk(const CardlessLanes* operands, int64_t row) {
#pragma GCC unroll 16
      for (size_t k = 0; k < kOperands; ++k) {
        groups_[k] = operands[k].data + row * operands[k].row_step;
        steps_[k] = kCardlessVectorBytes & operands[k].mask;
      }
    }

    char* At(size_t operand, int vector) const {
      return groups_[operand] + vector * CARDLESS_REGISTER_BYTES;
    }
    auto Load(size_t operand, int vector) const {
      return Simd::Load<T>(At(operand, vector));
    }
    void Advance() {
#pragma GCC unroll 16
      for (size_t k = 0; k < kOperands; ++k) groups_[k] += steps_[k];
    }

   private:
    char* groups_[kOperands];
    int64_t steps_[kOperands];
  };

  template <typename T>
  static void MapRow(Walk<T> walk, int64_t bytes) {
    for (; bytes > 0; bytes -= kCardlessVectorBytes, walk.Advance()) {
      // Few hosts run the baseline build, so unrolling it is not worth the
      // compile time.
#if CARDLESS_REGISTER_BYTES > 16
#pragma GCC unroll 2
#endif
      for (int vector = 0; vector < Walk<T>::kVectors; ++vector) {
        const auto outputs = Evaluate<Lanes<Simd, T>>(
            [&](size_t k) { return walk.Load(k, vector); }, Inputs());
#pragma GCC unroll 16
        for (size_t k = 0; k < kOutputs; ++k)
          Simd::Store(walk.At(kInputs + k, vector), outputs[k].value());
      }
    }
  }

  // Reduces a row into kCardlessRowLanes accumulators, which stay in registers.
  // Their number is the same on every ISA, and so is the order of summation.
  template <typename T>
  static void ReduceRow(Walk<T> walk, int64_t bytes) {
    constexpr int kStates = kCardlessRowLanes / Simd::kLanes<T>;
    Simd::Value<T> states[kStates];
#pragma GCC unroll 4
    for (int i = 0; i < kStates; ++i) states[i] = walk.Load(0, i);
    char* const target = walk.At(kInputs, 0);
    for (; bytes > 0; bytes -= sizeof states) {
#pragma GCC unroll 4
      for (int i = 0; i < kStates; ++i) {
        const int vector = i % Walk<T>::kVectors;
        const auto load = [&](size_t k) {
          return k == 0 ? states[i] : walk.Load(k, vector);
        };
        states[i] = Evaluate<Lanes<Simd, T>>(load, Inputs())[0].value();
        if (vector == Walk<T>::kVectors - 1) walk.Advance();
      }
    }
#pragma GCC unroll 4
    for (int i = 0; i < kStates; ++i)
      Simd::Store(target + i * CARDLESS_REGISTER_BYTES, states[i]);
  }

  template <typename T>
  [[gnu::flatten]] static void Loop(const CardlessLanes* operands, int64_t rows,
                                    int64_t row_bytes) {
    for (int64_t row = 0; row < rows; ++row) {
      if constexpr (std::is_base_of_v<ReductionStep, Function>) {
        if (operands[0].mask == 0) {
          ReduceRow<T>({operands, row}, row_bytes);
          continue;
        }
      }
      MapRow<T>({operands, row}, row_bytes);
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
