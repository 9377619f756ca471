#include <cstdint>
#include <utility>

#include "core/plugin/kernel.h"
#include "ops/aten/loss/ctc_batch.h"
#include "ops/aten/loss/ctc_lattice.h"

namespace cardless {
namespace {

// CTC's backward recursion. It steps from a sample's last frame to its first,
// and keeps the log-probabilities of completing an alignment from each state.
class BetaRecursion {
 public:
  // `room` needs space for two numbers for each state.
  BetaRecursion(const Lattice& lattice, double* room)
      : lattice_(lattice), later_(room), current_(room + lattice.states()) {
    // The recursion starts from an imaginary extra frame that is certain to be
    // in the last blank.
    for (int64_t state = 0; state < lattice.states(); ++state)
      later_[state] = kLogZero;
    later_[lattice.states() - 1] = 0;
  }

  // Processes one frame. It subtracts the posterior probability of each class
  // from `slopes`.
  template <typename T>
  void Step(Row<const T> emissions, Row<const T> alpha, double loss,
            Row<T> slopes) {
    for (int64_t state = 0; state < lattice_.states(); ++state) {
      const int64_t emitted = lattice_.ClassOf(state);
      const double rest = lattice_.Arrival<-1>(later_, state);
      slopes[emitted] -=
          static_cast<T>(__builtin_exp(alpha[state] + rest + loss));
      current_[state] = rest + emissions[emitted];
    }
    std::swap(later_, current_);
  }

 private:
  Lattice lattice_;
  double* later_;
  double* current_;
};

struct CtcLossBackward {
  static constexpr auto kOp =
      "aten::_ctc_loss_backward aten::_ctc_loss_backward.Tensor";
  static constexpr auto kHostArguments = "input_lengths target_lengths";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad);
    CARDLESS_ARGUMENT(Tensor, log_probs);
    CARDLESS_ARGUMENT(Tensor, targets);
    CARDLESS_ARGUMENT(Value, input_lengths);
    CARDLESS_ARGUMENT(Value, target_lengths);
    CARDLESS_ARGUMENT(Tensor, neg_log_likelihood);
    CARDLESS_ARGUMENT(Tensor, log_alpha);
    CARDLESS_ARGUMENT(int64_t, blank);
    CARDLESS_ARGUMENT(bool, zero_infinity);
  };

  // As in PyTorch, the result is the gradient with respect to the logits before
  // their log-softmax.
  static Tensor Plan(Call call, const Arguments& in) {
    const CtcBatch batch(call, in.log_probs, in.targets, in.input_lengths,
                         in.target_lengths, in.blank);
    call.CheckShape("grad", in.grad, {in.log_probs.size(1)});
    call.CheckShape("neg_log_likelihood", in.neg_log_likelihood,
                    {in.log_probs.size(1)});
    call.CheckShape("log_alpha", in.log_alpha, batch.AlphaSizes(in.log_probs));
    for (const Tensor tensor : {in.grad, in.neg_log_likelihood, in.log_alpha})
      call.CheckSameDtype(in.log_probs, tensor);
    const Tensor result =
        call.Result(0, in.log_probs.dtype(), in.log_probs.sizes());

    call.Dispatch<kWideFloats>(in.log_probs.dtype(), [&]<typename T>() {
      const auto kernel =
          [blank = in.blank, zero_infinity = in.zero_infinity](
              Run run, View<const T> grads, View<const T> log_probs,
              View<const CtcSample> samples, View<const int64_t> labels,
              View<const T> losses, View<const T> alphas, View<T> result) {
            const int64_t frames = result.size(0);
            const int64_t count = result.size(1);
            const int64_t classes = result.size(2);
            run.ForRanges(
                count, 16 * frames * (classes + alphas.size(2)),
                [&](int64_t begin, int64_t end) {
                  auto* room = run.Scratch<double>(2 * alphas.size(2));
                  for (int64_t i = begin; i < end; ++i) {
                    const CtcSample& sample = samples.data()[i];
                    const Lattice lattice = {labels.data() + sample.first_label,
                                             sample.labels, blank};
                    if (!lattice.IsValid(run, classes)) return;
                    const T loss = losses.row(0)[i];
                    const bool is_impossible = loss == -kLogZero;
                    const T scale = is_impossible
                                        ? static_cast<T>(__builtin_nan(""))
                                        : grads.row(0)[i];
                    const int64_t used =
                        is_impossible && zero_infinity ? 0 : sample.frames;
                    BetaRecursion beta(lattice, room);
                    for (int64_t frame = frames - 1; frame >= 0; --frame) {
                      const Row<const T> emissions =
                          log_probs.row(frame * count + i);
                      const Row<T> slopes = result.row(frame * count + i);
                      for (int64_t c = 0; c < classes; ++c)
                        slopes[c] =
                            frame < used
                                ? static_cast<T>(__builtin_exp(emissions[c]))
                                : 0;
                      if (frame >= used) continue;
                      beta.Step(emissions, alphas.row(i * frames + frame), loss,
                                slopes);
                      for (int64_t c = 0; c < classes; ++c) slopes[c] *= scale;
                    }
                  }
                });
          };
      Launch(call, kernel, Reads(in.grad), Reads(in.log_probs),
             Reads(batch.samples), Reads(batch.labels),
             Reads(in.neg_log_likelihood), Reads(in.log_alpha), Writes(result));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(CtcLossBackward);

}  // namespace cardless
