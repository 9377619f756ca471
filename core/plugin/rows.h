// Operators that make several passes over each row, such as softmax. The plugin
// lists the passes as formulas. They become one launch, which runs them all on
// a row while it is in the cache, and keeps what lies between them out of the
// device's memory.
//
//   Rows rows(call, x, row_sizes);
//   const auto sum = rows.Sum<Square>({x});
//   rows.Map<Scaled>({x, rows.Map<InverseRoot>({sum})}, y);
//   rows.Launch();

#ifndef CARDLESS_CORE_PLUGIN_ROWS_H_
#define CARDLESS_CORE_PLUGIN_ROWS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "core/plugin/abi.h"
#include "core/plugin/pointwise.h"  // IWYU pragma: export
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A formula for a pass that sums or maximizes its input as it is.
struct Itself {
  static auto Apply(auto x) { return x; }
};

class Rows {
 public:
  // An input of a pass: a tensor, a number, or an output of an earlier pass.
  class Term {
   public:
    // NOLINTNEXTLINE(google-explicit-constructor): as in `{x, sum, 1e-5}`.
    Term(auto value) : value_(value) {}

   private:
    friend class Rows;
    Term() = default;

    Value value_;
    int index_ = -1;
  };

  // Every tensor has to broadcast to `like`, whose layout decides the order of
  // the loops. A row runs along the dimensions where `sizes` is 1.
  Rows(Call call, Tensor like, const Shape& sizes) : call_(call) {
    call.CheckDtype(kFloats, like.dtype());
    abi_.dtype = LaneType(like.dtype());
    for (int dim = 0; dim < sizes.size(); ++dim)
      abi_.row_dims |= uint64_t{sizes[dim] == 1} << dim;
    IndexOf(like);
  }

  template <typename Op>
  static constexpr size_t kInputsOf =
      Arity<typename PointwiseFormula<Op>::Probe, kFloats>();
  template <typename Op>
  using Terms = std::array<Term, kInputsOf<Op>>;

  // Each method adds a pass of `Op::Apply`, and returns its output, or an array
  // if there are several. An output is stored only if a tensor is given for it.
  // If no operand varies along a row, Map() computes once for each row.
  template <typename Op>
  auto Map(const Terms<Op>& inputs, auto... outputs) {
    return Add<Op, 0, /*kMaximizes=*/false>(inputs, outputs...);
  }

  // The first kTotals outputs are summed along the row. If a tensor is given
  // for one, it is summed over all the dimensions along which that tensor
  // broadcasts, and no later pass may use it.
  template <typename Op, size_t kTotals = 1>
  auto Sum(const Terms<Op>& inputs, auto... outputs) {
    return Add<Op, kTotals, /*kMaximizes=*/false>(inputs, outputs...);
  }

  // The maximum may drop a NaN.
  template <typename Op>
  auto Greatest(const Terms<Op>& inputs) {
    return Add<Op, 1, /*kMaximizes=*/true>(inputs);
  }

  void Launch() {
    const CardlessPass* passes[kMaxPasses];
    for (int i = 0; i < abi_.pass_count; ++i) passes[i] = &passes_[i];
    CardlessRows rows = abi_;
    rows.values = values_;
    rows.passes = passes;
    MayGenerate();
    Checked(host->rows(call_.abi(), &rows));
  }

 private:
  static constexpr int kMaxPasses = 8;

  template <typename Op, size_t kTotals, bool kMaximizes>
  struct Step {
    template <typename V>
    static auto Evaluate(auto... all) {
      const std::array<V, sizeof...(all)> in = {all...};
      auto outputs = [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return std::array{Op::Apply(in[kTotals + kIndex]...)};
      }(std::make_index_sequence<kInputsOf<Op>>());
      for (size_t i = 0; i != kTotals; ++i)
        outputs[i] = kMaximizes ? Max(outputs[i], in[i]) : in[i] + outputs[i];
      return outputs;
    }
  };

  template <typename Op, size_t kTotals, bool kMaximizes>
  auto Add(const Terms<Op>& inputs, auto... given) {
    constexpr const CardlessFormula& kFormula =
        Formula<Step<Op, kTotals, kMaximizes>, kTotals + kInputsOf<Op>, kFloats,
                kTotals>::kAbi;
    constexpr size_t kOutputs = kFormula.output_count;
    call_.Check(abi_.pass_count < kMaxPasses, "too many passes over a row");
    int32_t* next = operands_[abi_.pass_count];
    passes_[abi_.pass_count++] = {sizeof(CardlessPass), kTotals, &kFormula,
                                  next, kMaximizes};
    for (const Term& input : inputs)
      *next++ = input.index_ >= 0 ? input.index_ : IndexOf(input.value_);

    const Tensor tensors[kOutputs] = {given...};
    const auto output = [&](size_t i) {
      Term term;
      term.index_ = next[i] = Append(tensors[i]);
      return term;
    };
    if constexpr (kOutputs == 1) {
      return output(0);
    } else {
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return std::array{output(kIndex)...};
      }(std::make_index_sequence<kOutputs>());
    }
  }

  int IndexOf(Value input) {
    call_.Check(!input.is_none(), "a tensor that the operator needs is None");
    for (int i = abi_.value_count - 1; i >= 0; --i) {
      if (input.abi().tag == kCardlessTensor &&
          values_[i].tag == kCardlessTensor &&
          values_[i].tensor == input.abi().tensor)
        return i;
    }
    return Append(input);
  }

  int Append(Value value) {
    values_[abi_.value_count] = value.abi();
    return abi_.value_count++;
  }

  Call call_;
  CardlessRows abi_ = {.struct_size = sizeof(CardlessRows)};
  CardlessValue values_[1 + kMaxPasses * kCardlessMaxOperands];
  CardlessPass passes_[kMaxPasses];
  int32_t operands_[kMaxPasses][kCardlessMaxOperands];
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_ROWS_H_
