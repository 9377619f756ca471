// Reductions. The plugin gives the arithmetic. The host gives the loops, and
// combines elements in an order that does not depend on the thread count.
//
//   struct MeanSquare : Summation<kFloats> {
//     static auto Lift(auto x) { return x * x; }
//     static auto Finish(auto sum, auto count) { return sum / count; }
//   };

#ifndef CARDLESS_CORE_PLUGIN_REDUCTION_H_
#define CARDLESS_CORE_PLUGIN_REDUCTION_H_

#include <array>
#include <cstddef>

#include "core/plugin/abi.h"
#include "core/plugin/call.h"  // IWYU pragma: export
#include "core/plugin/dtype.h"
#include "core/plugin/export.h"  // IWYU pragma: export
#include "core/plugin/internal/formula.h"
#include "core/plugin/math.h"  // IWYU pragma: export
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The base of every reduction. A derived struct adds `Init<V>()`, which is the
// identity, and an associative `Combine(a, b)`.
template <DtypeSet kAccepted>
struct Reduction {
  static constexpr DtypeSet kDtypes = kAccepted;

  // Turns one element of each input into the term that is combined.
  static auto Lift(auto x) { return x; }
  // Turns the combined terms, and any parameters, into the output.
  static auto Finish(auto combined) { return combined; }
};

template <DtypeSet kAccepted>
struct Summation : Reduction<kAccepted> {
  template <typename V>
  static V Init() {
    return 0;
  }
  static auto Combine(auto a, auto b) { return a + b; }
};

template <DtypeSet kAccepted>
struct Greatest : Reduction<kAccepted> {
  template <typename V>
  static V Init() {
    return Lowest<V>();
  }
  // In this order the test for NaN does not wait for the accumulator, `a`.
  static auto Combine(auto a, auto b) { return Maximum(b, a); }
};

template <DtypeSet kAccepted>
struct Least : Reduction<kAccepted> {
  template <typename V>
  static V Init() {
    return Highest<V>();
  }
  static auto Combine(auto a, auto b) { return Minimum(b, a); }
};

struct Average : Summation<kFloats> {
  static auto Finish(auto sum, auto count) { return sum / count; }
};

// Computes a variance. The mean is the reduction's second input.
struct Variance : Average {
  static auto Lift(auto x, auto mean) { return (x - mean) * (x - mean); }
};

template <DtypeSet kAccepted>
struct InnerProduct : Summation<kAccepted> {
  static auto Lift(auto a, auto b) { return a * b; }
};

// Derives the four formulas of a CardlessReduce from a reduction's struct.
template <typename Op>
struct ReductionFormulas {
  struct LiftProbe {
    auto operator()(auto... x) const -> decltype(void(Op::Lift(x...)));
  };
  struct FinishProbe {
    auto operator()(auto... x) const -> decltype(void(Op::Finish(x...)));
  };
  static constexpr size_t kInputs = Arity<LiftProbe, Op::kDtypes>();
  static constexpr size_t kParameters = Arity<FinishProbe, Op::kDtypes>() - 1;

  struct Init {
    template <typename V>
    static V Evaluate() {
      return Op::template Init<V>();
    }
  };
  struct Step {
    template <typename V>
    static V Evaluate(V state, auto... x) {
      return Op::Combine(state, Op::Lift(x...));
    }
  };
  struct Merge {
    template <typename V>
    static V Evaluate(V a, V b) {
      return Op::Combine(a, b);
    }
  };
  struct Finish {
    template <typename V>
    static V Evaluate(auto... x) {
      return Op::Finish(x...);
    }
  };
};

// Queues the reduction of `inputs`, cast to `dtype`, along each dimension where
// `output` has size 1. All the tensors have the same rank. Returns `output`.
template <typename Op, typename F = ReductionFormulas<Op>>
Tensor Reduce(Call call, Tensor output, Dtype dtype,
              const std::array<Tensor, F::kInputs>& inputs,
              auto... parameters) {
  static_assert(sizeof...(parameters) == F::kParameters);
  const CardlessTensor* handles[F::kInputs];
  for (size_t i = 0; i < F::kInputs; ++i) handles[i] = inputs[i].abi();
  const std::array<CardlessValue, F::kParameters> numbers = {
      Value(parameters).abi()...};
  constexpr DtypeSet kDtypes = Op::kDtypes;
  const CardlessReduce reduce = {
      .struct_size = sizeof reduce,
      .init = &Formula<typename F::Init, 0, kDtypes>::kAbi,
      .step = &Formula<typename F::Step, 1 + F::kInputs, kDtypes, 1>::kAbi,
      .merge = &Formula<typename F::Merge, 2, kDtypes>::kAbi,
      .finish = &Formula<typename F::Finish, 1 + F::kParameters, kDtypes>::kAbi,
      .dtype = dtype,
      .inputs = handles,
      .parameters = numbers.data(),
      .output = output.abi(),
  };
  MayGenerate();
  Checked(host->reduce(call.abi(), &reduce));
  return output;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_REDUCTION_H_
