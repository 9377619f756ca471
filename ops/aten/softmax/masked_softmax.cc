#include <cstdint>
#include <optional>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

struct MaskedSoftmax {
  static constexpr auto kOp = "aten::_masked_softmax";
  // A mask of type 1 is a key padding mask of [batch, keys]. Masks of the other
  // types broadcast as they are.
  static Tensor Plan(Call call, Tensor self, Tensor mask,
                     std::optional<int64_t> dim,
                     std::optional<int64_t> mask_type) {
    const int64_t type = mask_type.value_or(2);
    call.Check(type >= 0 && type <= 2,
               "Mask Type should be 0 (src_mask), 1 (src_key_padding_mask), or "
               "2 (default_mask), but is ",
               type);
    if (type == 1 && mask.rank() == 2 && self.rank() == 4)
      mask = mask.Arrange({0, Tensor::kNewDim, Tensor::kNewDim, 1});
    const Tensor masked = Invoke(call, "aten::masked_fill.Scalar", self,
                                 mask.Expand(self.sizes()), -__builtin_inf());
    return Invoke(call, "aten::_softmax", masked, dim.value_or(-1), false);
  }
};

}  // namespace

CARDLESS_EXPORT(MaskedSoftmax);

}  // namespace cardless
