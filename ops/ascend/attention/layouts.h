// The layouts of attention tensors. The vendor spells a layout with one letter
// for each dimension: B is the batch, S the sequence, N the heads, D the head
// size, H is N and D merged, and T is all sequences of the batch concatenated.
// A layout with T is called packed.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_LAYOUTS_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_LAYOUTS_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks a number of heads, or a head size. The upper bound is far beyond any
// card's, and keeps the engine's loops and scratch sizes from overflowing.
inline void AcceptHeadExtent(Call call, const char* name, int64_t extent) {
  constexpr int64_t kLargest = 1 << 16;
  AcceptRange(call, name, extent, 1);
  NotImplementedIf(call, extent > kLargest, "`", name, "` above ", kLargest);
}

class HeadLayout {
 public:
  // In a name such as "BNSD_BSND", the part before the underscore is the
  // layout of the inputs, and the part after it is that of the output.
  explicit HeadLayout(const char* letters) : letters_(letters) {
    while (letters[rank_] != 0 && letters[rank_] != '_') ++rank_;
  }

  HeadLayout output() const {
    return letters_[rank_] == 0 ? *this : HeadLayout(letters_ + rank_ + 1);
  }
  // Returns the layout of the softmax statistics, such as the logsumexp.
  HeadLayout statistics() const {
    return HeadLayout(is_packed() ? "TND" : "BNSD");
  }
  bool is_packed() const { return Find('T') != Tensor::kNewDim; }

  // Returns a view as [batch, heads, sequence, features]. A packed tensor is
  // broadcast to `packed_samples`, and the table of samples says which rows
  // belong to each.
  Tensor View(Call call, const char* name, Tensor tensor, int64_t heads,
              int64_t packed_samples = 1) const {
    if (!tensor) return tensor;
    call.Check(tensor.rank() == rank_, "`", name, "` has the shape ",
               tensor.sizes(), ", but needs ", rank_,
               " dimensions for the layout ", letters_);
    if (Find('H') != Tensor::kNewDim) {
      call.Check(tensor.size(-1) % heads == 0, "`", name, "` has ",
                 tensor.size(-1), " features, which do not divide among ",
                 heads, " heads");
      return tensor.Split(rank_ - 1, heads)
          .Arrange({Find('B'), rank_ - 1, Find('S'), rank_});
    }
    tensor = tensor.Arrange(
        {Find('B'), Find('N'), Find(is_packed() ? 'T' : 'S'), Find('D')});
    call.Check(tensor.size(1) == heads, "`", name, "` has ", tensor.size(1),
               " heads in the layout ", letters_,
               ", but `head_num`, `num_heads` or `num_key_value_heads` says ",
               heads);
    return is_packed()
               ? tensor.Expand(Shape{packed_samples} + tensor.sizes().From(1))
               : tensor;
  }

  // Returns the number of heads of a tensor whose head size is `features`. The
  // result for a malformed tensor is arbitrary, and View() then refuses it.
  int64_t HeadsOf(Layout tensor, int64_t features) const {
    if (tensor.rank() != rank_) return 1;
    if (Find('H') == Tensor::kNewDim)
      return tensor.size(static_cast<int>(Find('N')));
    return features == 0 ? 0 : tensor.size(-1) / features;
  }

  // Returns the shape that View() turns into `by_head`.
  Shape Sizes(const Shape& by_head) const {
    Shape sizes;
    for (int i = 0; i < rank_; ++i) {
      const char letter = letters_[i];
      sizes.push_back(letter == 'H' ? by_head[1] * by_head[3]
                                    : by_head[letter == 'B'   ? 0
                                              : letter == 'N' ? 1
                                              : letter == 'D' ? 3
                                                              : 2]);
    }
    return sizes;
  }

 private:
  int64_t Find(char letter) const {
    for (int i = 0; i < rank_; ++i) {
      if (letters_[i] == letter) return i;
    }
    return Tensor::kNewDim;
  }

  const char* letters_;
  int rank_ = 0;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ASCEND_ATTENTION_LAYOUTS_H_
