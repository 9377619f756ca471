#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/loss/ctc_batch.h"
#include "ops/aten/loss/ctc_lattice.h"

namespace cardless {
namespace {

// Runs CTC's forward recursion, which fills one row of `alpha` for each frame
// with the log-probabilities of the partial alignments. Returns the
// log-probability of the whole target sequence.
template <typename T>
double AlphaRecursion(const Lattice& lattice, View<const T> log_probs,
                      int64_t sample, int64_t frames, T* alpha, int64_t width) {
  const int64_t states = lattice.states();
  if (frames == 0) return states == 1 ? 0 : kLogZero;
  for (int64_t frame = 0; frame < frames; ++frame) {
    const Row<const T> emissions =
        log_probs.row(frame * log_probs.size(1) + sample);
    T* row = alpha + frame * width;
    for (int64_t state = 0; state < states; ++state) {
      const double before = frame > 0   ? lattice.Arrival<1>(row - width, state)
                            : state < 2 ? 0
                                        : kLogZero;
      row[state] = static_cast<T>(before + emissions[lattice.ClassOf(state)]);
    }
  }
  // An alignment ends in the last label or in the last blank.
  return lattice.Arrival<1>(alpha + (frames - 1) * width, states - 1);
}

struct CtcLoss {
  static constexpr auto kOp = "aten::_ctc_loss aten::_ctc_loss.Tensor";
  static constexpr auto kHostArguments = "input_lengths target_lengths";

  // `zero_infinity` matters only to the backward operator, because PyTorch's
  // `ctc_loss` zeroes infinite losses itself.
  static std::array<Tensor, 2> Plan(Call call, Tensor log_probs, Tensor targets,
                                    Value input_lengths, Value target_lengths,
                                    int64_t blank, bool /*zero_infinity*/) {
    const CtcBatch batch(call, log_probs, targets, input_lengths,
                         target_lengths, blank);
    const Tensor losses =
        call.Result(0, log_probs.dtype(), {log_probs.size(1)});
    const Tensor alphas =
        call.Result(1, log_probs.dtype(), batch.AlphaSizes(log_probs));
    call.Dispatch<kWideFloats>(log_probs.dtype(), [&]<typename T>() {
      const auto kernel = [blank](Run run, View<const T> log_probs,
                                  View<const CtcSample> samples,
                                  View<const int64_t> labels, View<T> losses,
                                  View<T> alphas) {
        const int64_t size = alphas.size(1) * alphas.size(2);
        run.ForEach(losses.size(0), 32 * size, [&](int64_t i) {
          const CtcSample& sample = samples.data()[i];
          const Lattice lattice = {labels.data() + sample.first_label,
                                   sample.labels, blank};
          if (!lattice.IsValid(run, log_probs.size(2))) return;
          T* alpha = alphas.Slice(i, 1);
          for (int64_t j = 0; j < size; ++j) alpha[j] = kLogZero;
          losses.data()[i] = static_cast<T>(-AlphaRecursion(
              lattice, log_probs, i, sample.frames, alpha, alphas.size(2)));
        });
      };
      Launch(call, kernel, Reads(log_probs), Reads(batch.samples),
             Reads(batch.labels), Writes(losses), Writes(alphas));
    });
    return {losses, alphas};
  }
};

}  // namespace

CARDLESS_EXPORT(CtcLoss);

}  // namespace cardless
