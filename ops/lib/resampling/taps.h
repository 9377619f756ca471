// Tabulates a linear operator along one axis: the inputs of each output, and
// their weights.
//
// For a weighted sum, an Axis has two methods instead of At(). `Reach()`
// returns the greatest number of inputs that an output has.
// `Weigh(spans, weights)` fills in a span and Reach() weights for each output.
// Every span has a step of 1, and none ends before one that starts earlier.

#ifndef CARDLESS_OPS_LIB_RESAMPLING_TAPS_H_
#define CARDLESS_OPS_LIB_RESAMPLING_TAPS_H_

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "ops/lib/resampling/axes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The terms of one output. Their sources ascend.
template <typename T>
struct Terms {
  const int64_t* sources;
  const T* weights;
  int64_t count;
};

// Outputs share their lists of sources, and those of unit weights. Otherwise a
// wide window that slides would take far more memory than the image.
template <typename T>
class Taps {
 public:
  // With `transposes`, the axis's outputs are the table's sources.
  template <typename Axis>
  [[gnu::noinline]] Taps(Run run, const Axis& axis, bool transposes)
      : inputs_(axis.inputs), outputs_(axis.outputs) {
    if constexpr (requires { axis.Reach(); }) {
      reach_ = axis.Reach();
      const int64_t count = outputs_ * reach_;
      auto* spans = run.Scratch<Span>(outputs_);
      auto* exact = run.Scratch<double>(count);
      std::fill_n(exact, count, 0);
      axis.Weigh(spans, exact);
      spans_ = spans;
      weights_ = run.Scratch<T>(count);
      for (int64_t i = 0; i < count; ++i)
        weights_[i] = static_cast<T>(exact[i]);
    } else {
      spans_ = Tabulate(run, axis);
    }
    transposes ? ListByInput(run) : ListByOutput(run);
  }

  const Terms<T>& operator[](int64_t output) const { return terms_[output]; }
  // The greatest number of terms that an output has.
  int64_t most() const { return most_; }

 private:
  bool is_weighted() const { return reach_ != 0; }

  void ListByOutput(Run run) {
    terms_ = run.Scratch<Terms<T>>(outputs_);
    auto* sources = run.Scratch<int64_t>(inputs_);
    std::iota(sources, sources + inputs_, int64_t{0});
    for (int64_t i = 0; i < outputs_; ++i) {
      terms_[i] = {sources + spans_[i].first, weights_ + i * reach_,
                   spans_[i].count};
    }
    Finish(run, outputs_);
  }

  // Once the outputs are sorted by their first input, those that share an input
  // are adjacent.
  void ListByInput(Run run) {
    auto* ends = run.Scratch<int64_t>(inputs_ + 2);
    std::fill_n(ends, inputs_ + 2, 0);
    for (int64_t i = 0; i < outputs_; ++i) ++ends[spans_[i].first + 1];
    std::partial_sum(ends, ends + inputs_ + 2, ends);
    auto* order = run.Scratch<int64_t>(outputs_);
    for (int64_t i = 0; i < outputs_; ++i) order[ends[spans_[i].first]++] = i;

    terms_ = run.Scratch<Terms<T>>(inputs_);
    T* weights = run.Scratch<T>(outputs_ * reach_);
    for (int64_t input = 0, begin = 0; input < inputs_; ++input) {
      const int64_t end = ends[input];
      while (begin < end && spans_[order[begin]].end() <= input) ++begin;
      terms_[input] = {order + begin, weights, end - begin};
      for (int64_t i = begin; i < end && is_weighted(); ++i)
        *weights++ =
            weights_[order[i] * reach_ + input - spans_[order[i]].first];
    }
    Finish(run, inputs_);
  }

  void Finish(Run run, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      most_ = std::max(most_, terms_[i].count);
    if (is_weighted()) return;
    T* ones = run.Scratch<T>(most_);
    std::fill_n(ones, most_, 1);
    for (int64_t i = 0; i < count; ++i) terms_[i].weights = ones;
  }

  int64_t inputs_;
  int64_t outputs_;
  // These three describe the axis, and the last two the table.
  const Span* spans_;
  T* weights_ = nullptr;
  int64_t reach_ = 0;
  Terms<T>* terms_;
  int64_t most_ = 0;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_RESAMPLING_TAPS_H_
