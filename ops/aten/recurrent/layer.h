// What the forward and the backward operator of a whole LSTM or GRU layer
// share. Each is one kernel that walks the sequence, with a GEMM and a formula
// for each step.

#ifndef CARDLESS_OPS_ATEN_RECURRENT_LAYER_H_
#define CARDLESS_OPS_ATEN_RECURRENT_LAYER_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/internal/lanes.h"
#include "core/plugin/internal/matrix.h"
#include "core/plugin/kernel.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/simd/simd.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr DtypeSet kLayerDtypes = kFloats & ~(1 << kCardlessF64);

// A row of the workspace has several vectors that are as wide as the state.
// These say how many, and which is the hidden state that the step was given.
struct LstmLayout {
  static constexpr int kGates = 4;
  static constexpr int kKept = 7;  // cx, cy, the four gates, and hx.
  static constexpr int kHidden = 6;
};
struct GruLayout {
  static constexpr int kGates = 3;
  static constexpr int kKept = 5;  // These are the last results of GruStep.
  static constexpr int kHidden = 3;
};

// The sizes of a layer.
struct LayerSizes {
  // Checks the input, which is [steps, batch, features], and the weights.
  static LayerSizes Of(Call call, Layout input, Layout input_weight,
                       Layout hidden_weight, bool reverse) {
    call.CheckDtype(kLayerDtypes, input.dtype());
    call.Check(input.rank() == 3 && hidden_weight.rank() == 2 &&
                   input.numel() > 0 && hidden_weight.numel() > 0,
               "expected an input of 3 dimensions and a weight of 2 that are "
               "not empty, but got shapes ",
               input.sizes(), " and ", hidden_weight.sizes());
    const int64_t width = hidden_weight.size(1);
    const bool is_lstm = hidden_weight.size(0) == LstmLayout::kGates * width;
    const LayerSizes sizes = {input.size(0), input.size(1), width, is_lstm,
                              reverse};
    call.CheckShape("a hidden weight", hidden_weight, {sizes.gates(), width});
    call.CheckShape("an input weight", input_weight,
                    {sizes.gates(), input.size(2)});
    call.CheckSameDtype(input, input_weight);
    call.CheckSameDtype(input, hidden_weight);
    return sizes;
  }

  int64_t gates() const {
    return width * (is_lstm ? LstmLayout::kGates : GruLayout::kGates);
  }
  int64_t kept() const {
    return width * (is_lstm ? LstmLayout::kKept : GruLayout::kKept);
  }
  // Returns the position in the sequence of the step that runs as number `i`.
  int64_t TimeOf(int64_t i) const { return reverse ? steps - 1 - i : i; }
  double Flops(int64_t depth) const {
    return 2 * static_cast<double>(steps * batch) *
           static_cast<double>(gates() * depth);
  }

  // Calls `body.template operator()<T, Cell>()` with the element type and the
  // layout.
  void Dispatch(Call call, Dtype dtype, auto body) const {
    call.Dispatch<kLayerDtypes>(dtype, [&]<typename T>() {
      is_lstm ? body.template operator()<T, LstmLayout>()
              : body.template operator()<T, GruLayout>();
    });
  }

  int64_t steps;
  int64_t batch;
  int64_t width;
  bool is_lstm;
  bool reverse;
};

// Checks a tensor that may be absent, and returns it as a contiguous one.
inline Tensor Dense(Call call, const char* name, Tensor tensor, Layout input,
                    const Shape& shape) {
  if (!tensor) return tensor;
  call.CheckShape(name, tensor, shape);
  call.CheckSameDtype(input, tensor);
  return call.Reshape(tensor, shape);
}

// Returns a sequence as a matrix with a row for each step of each sample.
inline Tensor RowsOfSteps(Call call, Tensor sequence) {
  return call.Reshape(sequence,
                      {sequence.size(0) * sequence.size(1), sequence.size(2)});
}

// Up to one vector's worth of the units of one sample. A row holds several
// vectors that are as wide as the state, and `part` chooses among them.
struct Units {
  using Floats = Lanes<Simd, float>;

  template <typename T>
  Floats Load(const T* row, int part = 0) const {
    return Floats::Wrap(LoadLanes(row + part * width + first, count));
  }
  template <typename T>
  void Store(T* row, int part, Floats lanes) const {
    StoreLanes(row + part * width + first, lanes.value(), count);
  }
  // Prefetches these units of the row after `row`, which has kParts parts. The
  // hardware prefetcher loses track of so many short streams.
  template <int kParts, typename T>
  void FetchNext(const T* row) const {
#pragma GCC unroll 8
    for (int part = 0; part < kParts; ++part)
      __builtin_prefetch(row + (kParts + part) * width + first);
  }

  int64_t width;
  int64_t first;
  int count;
};

// Calls `body(sample, units)` for the units from `begin` to `end` of a step, on
// several threads.
inline void ForEachUnits(Run run, const LayerSizes& sizes, int64_t begin,
                         int64_t end, auto body) {
  constexpr int kLanes = kLanesFor<float>;
  constexpr int64_t kCostOfUnit = 8;
  const int64_t width = sizes.width;
  run.ForRanges(sizes.batch, kCostOfUnit * (end - begin),
                [=](int64_t sample, int64_t last) __attribute__((flatten)) {
                  for (; sample < last; ++sample) {
                    for (int64_t first = begin; first < end; first += kLanes) {
                      body(sample, Units{width, first,
                                         static_cast<int>(std::min<int64_t>(
                                             kLanes, end - first))});
                    }
                  }
                });
}

template <typename T>
CardlessMatrix DenseMatrix(T* data, int64_t rows, int64_t columns) {
  return MatrixIn(data, rows, columns, columns);
}

// Casts an array. An absent source gives zeros.
template <typename To, typename From>
void CastArray(To* to, const From* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    to[i] = from == nullptr ? To{0.0F} : CastElement<To>(from[i]);
}

template <typename T>
T* DataOrNull(View<T> view) {
  return view ? view.data() : nullptr;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RECURRENT_LAYER_H_
