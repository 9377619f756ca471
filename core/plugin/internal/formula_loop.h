// The precompiled loop of a formula. See CardlessLoop in abi.h.

#ifndef CARDLESS_CORE_PLUGIN_INTERNAL_FORMULA_LOOP_H_
#define CARDLESS_CORE_PLUGIN_INTERNAL_FORMULA_LOOP_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/dtype.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/simd/simd.h"
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The current row of one operand, for lanes of the type T. Its form is tested
// at each access, so that one loop serves every mix of dtypes. The branch is
// always predicted, and an access of several vectors pays for it once.
template <typename T>
class OperandRow {
 public:
  using Vector = Register<T>;
  static constexpr int kLanes = Simd::kLanes<T>;

  explicit OperandRow(const CardlessLanes& lanes)
      : data_(lanes.data), form_(lanes.mask) {}

  void Advance(int64_t row_step) { data_ += row_step; }

  T* lanes() const { return reinterpret_cast<T*>(data_); }

  // Load() and Store() take a `count` if the one vector is partial.
  template <int kVectors>
  void Load(int64_t column, Vector (&vectors)[kVectors], auto... count) const {
    const auto load = [&]<typename Stored>(const Stored* from) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        vectors[i] = __builtin_convertvector(
            LoadLanes(from + column + i * kLanes, count...), Vector);
      }
    };
    if (form_ == kCardlessDenseLanes) [[likely]]
      return load(lanes());
    if (form_ == kCardlessOneLane || !kConverts) {
#pragma GCC unroll 4
      for (Vector& vector : vectors) vector = Simd::Constant(*lanes());
      return;
    }
    VisitNarrow(load);
  }

  template <int kVectors>
  void Store(int64_t column, const Vector (&vectors)[kVectors],
             auto... count) const {
    const auto store = [&]<typename Stored>(Stored* to) {
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) {
        if constexpr (std::is_same_v<Stored, bool>) {
          StoreLanes(to + column + i * kLanes, vectors[i] != 0, count...);
        } else {
          StoreLanes(to + column + i * kLanes, vectors[i], count...);
        }
      }
    };
    if (form_ == kCardlessDenseLanes || !kConverts) [[likely]]
      return store(lanes());
    VisitNarrow(store);
  }

 private:
  static constexpr bool kConverts =
      sizeof(T) == 4 && NativeMemory::kCheapDtypes != 0;

  void VisitNarrow(auto access) const {
    if constexpr (kConverts && std::is_same_v<T, float>) {
      if (form_ == kCardlessNarrowLanes + int{kCardlessBF16})
        return access(reinterpret_cast<BFloat16*>(data_));
      if (form_ == kCardlessNarrowLanes + int{kCardlessF16})
        return access(reinterpret_cast<Half*>(data_));
    }
    if constexpr (kConverts) access(reinterpret_cast<bool*>(data_));
  }

  char* data_;
  int64_t form_;
};

// `Formula` has the counts kInputs, kOutputs and kStates, and
// `Compute<T>(input)`, which returns an array of outputs for `input(index)`.
// The first kStates inputs and outputs are the states of a reduction.
template <typename Formula, typename T>
class FormulaLoop {
 public:
  [[gnu::flatten]] static void Run(const CardlessLanes* operands, int64_t rows,
                                   int64_t row_bytes) {
    const auto columns =
        static_cast<int64_t>(static_cast<uint64_t>(row_bytes) / sizeof(T));
    FormulaLoop loop(operands, std::make_index_sequence<kInputs + kOutputs>());
    for (; rows > 0; --rows) {
      if constexpr (kStates > 0) {
        const int64_t form = operands[0].mask;
        form == kCardlessDenseLanes ? loop.Map(columns)
                                    : loop.Reduce(columns, form);
      } else {
        loop.Map(columns);
      }
#pragma GCC unroll 16
      for (size_t k = 0; k < kInputs + kOutputs; ++k)
        loop.rows_[k].Advance(operands[k].row_step);
    }
  }

 private:
  using Vector = Register<T>;
  static constexpr size_t kInputs = Formula::kInputs;
  static constexpr size_t kOutputs = Formula::kOutputs;
  static constexpr size_t kStates = Formula::kStates;
  static constexpr int kLanes = Simd::kLanes<T>;
  // Few programs compute in 64 bits and few hosts run the baseline build, so
  // unrolling those loops is not worth the compile time.
  static constexpr bool kUnrolls =
      sizeof(T) == 4 && CARDLESS_REGISTER_BYTES > 16;
  static constexpr int kMapVectors =
      kInputs + kOutputs <= CARDLESS_REGISTER_BYTES / 8 ? 4 : 2;
  // A row has the same number of accumulators on every ISA, and so the same
  // order of summation.
  static constexpr int kStateVectors = kCardlessRowLanes / kLanes;

  template <size_t... kIndex>
  FormulaLoop(const CardlessLanes* operands, std::index_sequence<kIndex...>)
      : rows_{OperandRow<T>(operands[kIndex])...} {}

  // Computes kVectors vectors of columns. The first kHeld inputs and outputs
  // are not in memory, but in `state(index, vector)`.
  template <int kVectors, size_t kHeld>
  void Step(int64_t column, auto state, auto... count) const {
    Vector values[kInputs + kOutputs][kVectors];
#pragma GCC unroll 16
    for (size_t k = kHeld; k != kInputs; ++k)
      rows_[k].Load(column, values[k], count...);
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (kHeld > 0) {
#pragma GCC unroll 4
        for (size_t k = 0; k < kHeld; ++k) values[k][i] = state(k, i);
      }
      const auto outputs =
          Formula::template Compute<T>([&](size_t k) { return values[k][i]; });
#pragma GCC unroll 16
      for (size_t k = 0; k < kOutputs; ++k)
        values[kInputs + k][i] = outputs[k].value();
      if constexpr (kHeld > 0) {
#pragma GCC unroll 4
        for (size_t k = 0; k < kHeld; ++k)
          state(k, i) = FirstOf(values[kInputs + k][i], values[k][i], count...);
      }
    }
#pragma GCC unroll 16
    for (size_t k = kInputs + kHeld; k != kInputs + kOutputs; ++k)
      rows_[k].Store(column, values[k], count...);
  }

  // Returns the first `count` lanes of `a`, and the other lanes of `b`.
  static Vector FirstOf(Vector a, Vector b, int count) {
    return LaneIndices<BitsOf<T>>() < count ? a : b;
  }
  static Vector FirstOf(Vector a, Vector) { return a; }

  static int LanesAt(int64_t column, int64_t columns) {
    return static_cast<int>(columns - column < kLanes ? columns - column
                                                      : kLanes);
  }

  void Map(int64_t columns) const {
    int64_t column = 0;
    if constexpr (kUnrolls) {
      for (; column + kMapVectors * kLanes <= columns;
           column += kMapVectors * kLanes)
        Step<kMapVectors, 0>(column, nullptr);
    }
    for (; column < columns; column += kLanes)
      Step<1, 0>(column, nullptr, LanesAt(column, columns));
  }

  void Reduce(int64_t columns, int64_t form) const {
    const bool folds =
        std::is_floating_point_v<T> && form != kCardlessRepeatedLanes;
    const bool sums = form == kCardlessSummedLanes;
    const Vector identity =
        Simd::Constant<T>(sums ? 0 : -std::numeric_limits<T>::infinity());
    const auto for_each_state = [](auto visit) {
#pragma GCC unroll 4
      for (size_t k = 0; k < kStates; ++k) {
#pragma GCC unroll 4
        for (int i = 0; i < kStateVectors; ++i) visit(k, i);
      }
    };

    // `states` is indexed only by constants, and so stays in registers.
    Vector states[kStates][kStateVectors];
    const auto state = [&](size_t k, int i) -> Vector& {
      return states[k][i % kStateVectors];
    };
    for_each_state([&](size_t k, int i) {
      state(k, i) = folds ? identity : LoadLanes(rows_[k].lanes() + i * kLanes);
    });
    int64_t column = 0;
    if constexpr (kUnrolls) {
      constexpr int kVectors = kStateVectors < 4 ? 4 : kStateVectors;
      for (; column + kVectors * kLanes <= columns; column += kVectors * kLanes)
        Step<kVectors, kStates>(column, state);
    }
    // Each further vector goes to the first accumulator, which then moves to
    // the back. Folding by halves pairs the same ones after any such rotation.
    unsigned turns = 0;
    for (; column < columns; column += kLanes, ++turns) {
      Step<1, kStates>(column, state, LanesAt(column, columns));
      for_each_state([&](size_t k, int i) {
        if (i > 0) std::swap(state(k, i - 1), state(k, i));
      });
    }

    if (!folds) {
      return for_each_state([&](size_t k, int i) {
        StoreLanes(
            rows_[kInputs + k].lanes() + (i + turns) % kStateVectors * kLanes,
            state(k, i));
      });
    }
    if constexpr (std::is_floating_point_v<T>) {
      sums ? Fold(states, [](auto a, auto b) { return a + b; })
           : Fold(states, [](auto a, auto b) { return a > b ? a : b; });
    }
  }

  // Combines each state's accumulators by halves, and then with the row's
  // state in memory.
  void Fold(auto& states, auto combine) const {
#pragma GCC unroll 4
    for (size_t k = 0; k < kStates; ++k) {
#pragma GCC unroll 4
      for (int half = kStateVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 4
        for (int i = 0; i < half; ++i)
          states[k][i] = combine(states[k][i], states[k][i + half]);
      }
      *rows_[kInputs + k].lanes() =
          combine(FoldLanes(states[k][0], combine), *rows_[k].lanes());
    }
  }

  OperandRow<T> rows_[kInputs + kOutputs];
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_INTERNAL_FORMULA_LOOP_H_
