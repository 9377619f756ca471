// Checks the arguments of the CTC loss, and describes each sample of the batch
// to the kernels.

#ifndef CARDLESS_OPS_ATEN_LOSS_CTC_BATCH_H_
#define CARDLESS_OPS_ATEN_LOSS_CTC_BATCH_H_

#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// One row of the table of samples that the kernels read.
struct CtcSample {
  int64_t frames;
  int64_t labels;
  // The position of the sample's first label in the flattened targets.
  int64_t first_label;
};

// Reads lengths from a list or a tensor. The shapes of the results depend on
// them, so the plan has to wait for the values of a tensor.
class Lengths {
 public:
  Lengths(Call call, const char* name, Value lengths, int64_t batch)
      : call_(call),
        name_(name),
        list_(call, lengths.abi()),
        tensor_(call.TensorOf(lengths)) {
    call.Check((tensor_ ? tensor_.numel() : list_.size()) == batch, name,
               " must be of size batch_size");
    if (!tensor_) return;
    call.Check(Contains(kIntegers, tensor_.dtype()), name, " must be integral");
    tensor_ = call.Flatten(
        call.Copy(call.Temporary(kCardlessI64, tensor_.sizes()), tensor_));
  }

  int64_t At(int64_t sample, int64_t limit) const {
    const int64_t length =
        tensor_ ? call_.ReadCount(tensor_.Narrow(0, sample, 1), limit)
                : list_[static_cast<int>(sample)];
    call_.Check(length >= 0, "Expected ", name_,
                " to have value at least 0, but got value ", length);
    call_.Check(length <= limit, "Expected ", name_, " to have value at most ",
                limit, ", but got value ", length);
    return length;
  }

 private:
  Call call_;
  const char* name_;
  List<int64_t> list_;
  Tensor tensor_;
};

struct CtcBatch {
  CtcBatch(Call call, Tensor log_probs, Tensor targets, Value input_lengths,
           Value target_lengths, int64_t blank) {
    call.Check(log_probs.rank() == 3,
               "expected log_probs of 3 dimensions, but got shape ",
               log_probs.sizes());
    call.Check(log_probs.numel() > 0, "log_probs tensor must not be empty");
    call.CheckDtype(kWideFloats, log_probs.dtype());
    call.Check(blank >= 0 && blank < log_probs.size(2),
               "blank must be in label range, but is ", blank);
    call.Check(
        targets.dtype() == kCardlessI64 || targets.dtype() == kCardlessI32,
        "expected targets of type Long or Int, but got ", targets.dtype());
    const int64_t batch = log_probs.size(1);
    const bool is_padded = targets.rank() == 2;
    call.Check(is_padded ? targets.size(0) == batch : targets.rank() == 1,
               "expected targets as one vector, or as a row for each of ",
               batch, " samples, but got shape ", targets.sizes());
    const Lengths frames(call, "input_lengths", input_lengths, batch);
    const Lengths lengths(call, "target_lengths", target_lengths, batch);
    labels = call.Flatten(call.Cast(targets, kCardlessI64));
    samples = call.Temporary(kCardlessI64, {batch, 3});

    // The table reaches the device in the captures of kernels. Those have a
    // fixed size, so it is sent in chunks.
    constexpr int64_t kRows = 64;
    int64_t total = 0;
    for (int64_t first = 0; first < batch; first += kRows) {
      const int64_t count = batch - first < kRows ? batch - first : kRows;
      CtcSample rows[kRows] = {};
      for (int64_t i = 0; i < count; ++i) {
        const int64_t length = lengths.At(first + i, targets.size(-1));
        rows[i] = {frames.At(first + i, log_probs.size(0)), length,
                   is_padded ? (first + i) * targets.size(1) : total};
        total += length;
        longest = length > longest ? length : longest;
      }
      const auto upload = [rows, count](Run, View<CtcSample> table) {
        __builtin_memcpy(table.data(), rows, count * sizeof rows[0]);
      };
      Launch(call, upload, Writes(samples.Narrow(0, first, count)));
    }
    call.Check(is_padded || total == targets.size(0), "expected ", total,
               " targets, the sum of target_lengths, but got ",
               targets.size(0));
  }

  Shape AlphaSizes(Layout log_probs) const {
    return {log_probs.size(1), log_probs.size(0), 2 * longest + 1};
  }

  Tensor samples;
  Tensor labels;
  // The greatest target length.
  int64_t longest = 0;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_LOSS_CTC_BATCH_H_
