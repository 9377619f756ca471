// The negative log-likelihood loss and its gradient, over the samples of a
// batch (nll_loss) or the pixels of images (nll_loss2d).

#ifndef CARDLESS_OPS_ATEN_LOSS_NLL_H_
#define CARDLESS_OPS_ATEN_LOSS_NLL_H_

#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"
#include "ops/aten/loss/reduction_mode.h"
#include "ops/lib/common/index_dtypes.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the targets of nll_loss, or those of nll_loss2d if kImages is set.
template <bool kImages>
void CheckTargets(Call call, Tensor self, Tensor target) {
  if constexpr (kImages) {
    call.Check(target.rank() == 3,
               "only batches of spatial targets supported (3D tensors) but got "
               "targets of dimension: ",
               target.rank());
    call.Check(self.rank() == 4,
               "only batches of spatial inputs supported (4D tensors), but got "
               "input of dimension: ",
               self.rank());
  } else {
    call.Check(self.rank() == 1 || self.rank() == 2,
               "input tensor should be 1D or 2D");
    call.Check(target.rank() <= 1,
               "0D or 1D target tensor expected, multi-target not supported");
  }
  call.Check(Contains(kAnyIndex, target.dtype()) ||
                 (!kImages && target.dtype() == kCardlessU8),
             "expected target dtype to be Long or Int",
             kImages ? "" : " or Byte", ", but got ", target.dtype());
  call.Check(kImages ? target.sizes() ==
                           Shape{self.size(0), self.size(2), self.size(3)}
                     : target.numel() == (self.rank() == 2 ? self.size(0) : 1),
             "size mismatch (got input: ", self.sizes(),
             ", target: ", target.sizes(), ")");
}

// Returns a view in which the classes are the last dimension, after at least
// one dimension of samples.
inline Tensor ClassesLast(Tensor scores) {
  return scores.rank() == 1 ? scores.Unsqueeze(0) : scores.MoveLast(1);
}

inline Tensor ClassWeights(Call call, Tensor scores, Tensor weight) {
  if (!weight) return weight;
  call.Check(weight.numel() == scores.size(-1),
             "weight tensor should be defined either for all ", scores.size(-1),
             " classes or no classes but got weight tensor of shape: ",
             weight.sizes());
  call.CheckSameDtype(scores, weight);
  return call.Flatten(weight);
}

// Divides the samples into blocks of a fixed size, so that the order of
// summation does not depend on the number of threads.
template <typename T, typename Score>
struct LabelledSamples {
  static constexpr int64_t kBlock = 1024;

  int64_t blocks() const { return (labels.size(0) + kBlock - 1) / kBlock; }

  // Calls `visit(sample, score, weight)` for each sample of `block` whose label
  // is not ignored. `score` is the score of that label.
  void ForEachIn(Run run, int64_t block, auto visit) const {
    const int64_t width = scores.size(-2);
    const int64_t classes = scores.size(-1);
    const int64_t end =
        block + 1 < blocks() ? (block + 1) * kBlock : labels.size(0);
    for (int64_t sample = block * kBlock; sample < end;) {
      Score* line = scores.Slice(sample / width, scores.rank() - 2);
      for (int64_t x = sample % width; x < width && sample < end;
           ++x, ++sample) {
        const int64_t label = labels.data()[sample];
        if (label == ignored) continue;
        if (label < 0 || label >= classes) {
          return run.Fail(kCardlessIndexError, "Target ", label,
                          " is out of bounds for ", classes, " classes.");
        }
        visit(sample, line[x * scores.stride(-2) + label * scores.stride(-1)],
              weights ? CastElement<double>(weights.data()[label]) : 1.0);
      }
    }
  }

  View<Score> scores;
  View<const int64_t> labels;
  View<const T> weights;
  int64_t ignored;
};

template <bool kImages>
struct NllForward {
  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor target,
                                    Tensor weight, int64_t reduction,
                                    int64_t ignored) {
    CheckTargets<kImages>(call, self, target);
    const ReductionMode mode(call, reduction);
    const bool per_sample = mode.is_none() && self.rank() > 1;
    const bool is_mean = mode.is_mean();
    const Tensor scores = ClassesLast(self);
    const Tensor loss = call.Result(
        0, self.dtype(),
        per_sample ? scores.sizes().First(self.rank() - 1) : Shape());
    const Tensor total_weight = call.Result(1, self.dtype(), {});

    call.Dispatch<kFloats>(self.dtype(), [&]<typename T>() {
      const auto kernel = [=](Run run, View<const T> scores,
                              View<const int64_t> labels, View<const T> weights,
                              View<T> loss, View<T> total_weight) {
        struct Sums {
          double loss;
          double weight;
        };
        const LabelledSamples<T, const T> samples = {scores, labels, weights,
                                                     ignored};
        if (loss.numel() > 0)
          __builtin_memset(loss.data(), 0, loss.numel() * sizeof(T));
        Sums* parts = run.Scratch<Sums>(samples.blocks());
        run.ForEach(samples.blocks(), 8 * samples.kBlock, [&](int64_t block) {
          Sums part = {};
          samples.ForEachIn(
              run, block, [&](int64_t sample, T score, double weight) {
                const double term = -weight * CastElement<double>(score);
                if (per_sample) loss.data()[sample] = CastElement<T>(term);
                part = {part.loss + term, part.weight + weight};
              });
          parts[block] = part;
        });

        Sums total = {};
        for (int64_t i = 0; i < samples.blocks(); ++i)
          total = {total.loss + parts[i].loss, total.weight + parts[i].weight};
        *total_weight.data() = CastElement<T>(per_sample ? 0 : total.weight);
        if (!per_sample)
          *loss.data() =
              CastElement<T>(is_mean ? total.loss / total.weight : total.loss);
      };
      Launch(call, kernel, Reads(scores),
             Reads(call.Flatten(call.Cast(target, kCardlessI64))),
             Reads(ClassWeights(call, scores, weight)), Writes(loss),
             Writes(total_weight));
    });
    return {loss, total_weight};
  }
};

template <bool kImages>
struct NllBackward {
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor target,
                     Tensor weight, int64_t reduction, int64_t ignored,
                     Tensor total_weight) {
    CheckTargets<kImages>(call, self, target);
    const ReductionMode mode(call, reduction);
    const bool is_mean = mode.is_mean();
    call.CheckSameDtype(self, grad);
    call.CheckSameDtype(self, total_weight);
    call.Check(total_weight.numel() == 1,
               "expected total_weight of one element, but got shape ",
               total_weight.sizes());
    const Tensor result = call.Result(0, self.dtype(), self.sizes());
    const Tensor scores = ClassesLast(Fill<kFloats>(call, result, 0));

    call.Dispatch<kFloats>(self.dtype(), [&]<typename T>() {
      const auto kernel = [=](Run run, View<T> scores,
                              View<const int64_t> labels, View<const T> weights,
                              View<const T> grad, View<const T> total_weight) {
        const LabelledSamples<T, T> samples = {scores, labels, weights,
                                               ignored};
        const Row<const T> grads = grad.row(0);
        const double divisor =
            is_mean ? CastElement<double>(*total_weight.data()) : 1;
        run.ForEach(samples.blocks(), 8 * samples.kBlock, [&](int64_t block) {
          samples.ForEachIn(
              run, block, [&](int64_t sample, T& score, double weight) {
                score = CastElement<T>(
                    -weight * CastElement<double>(grads[sample]) / divisor);
              });
        });
      };
      Launch(call, kernel, Updates(scores),
             Reads(call.Flatten(call.Cast(target, kCardlessI64))),
             Reads(ClassWeights(call, scores, weight)),
             Reads(mode.PerTerm(grad, target.numel())), Reads(total_weight));
    });
    return result;
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_NLL_H_
