// The vendor spells a layout by its dimensions: B is the batch, S the sequence,
// N the heads, D their features, H is N and D together, and T is all sequences
// of the batch, one after another.

#ifndef CARDLESS_OPS_ASCEND_ATTENTION_LAYOUTS_H_
#define CARDLESS_OPS_ASCEND_ATTENTION_LAYOUTS_H_

#include <cstdint>

#include "core/plugin/call.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
inline namespace CARDLESS_ISA {

class HeadLayout {
 public:
  // It ends at an underscore, as the input's does in "BNSD_BSND".
  explicit HeadLayout(const char* letters) : letters_(letters) {
    while (letters[rank_] != 0 && letters[rank_] != '_') ++rank_;
  }

  HeadLayout output() const {
    return letters_[rank_] == 0 ? *this : HeadLayout(letters_ + rank_ + 1);
  }
  // Of what each query has one of, such as its logsumexp.
  HeadLayout statistics() const {
    return HeadLayout(is_packed() ? "TND" : "BNSD");
  }
  bool is_packed() const { return Find('T') != Tensor::kNewDim; }

  // A view as [batch, heads, sequence, features]. Packed samples all see all
  // rows.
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

  // Of a tensor whose heads have so many features. View() finds out if it is
  // wrong.
  int64_t HeadsOf(Layout tensor, int64_t features) const {
    if (tensor.rank() != rank_) return 1;
    if (Find('H') == Tensor::kNewDim)
      return tensor.size(static_cast<int>(Find('N')));
    return features == 0 ? 0 : tensor.size(-1) / features;
  }

  // The shape that View() turns into `by_head`.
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
