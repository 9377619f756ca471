// Handles the `normalized_shape` argument of layer norm and RMS norm.

#ifndef CARDLESS_OPS_LIB_NORMALIZATION_TRAILING_H_
#define CARDLESS_OPS_LIB_NORMALIZATION_TRAILING_H_

#include "core/plugin/call.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// The trailing dimensions of an input, over which it is normalized.
class Trailing {
 public:
  Trailing(Call call, Tensor input, const Shape& sizes)
      : call_(call),
        input_(input),
        sizes_(sizes),
        leading_(input.rank() - sizes.size()) {
    call.Check(sizes.size() > 0,
               "Expected normalized_shape to be at least 1-dimensional");
    if (leading_ >= 0 && input.sizes().From(leading_) == sizes) return;
    CardlessValue pattern[Shape::kCapacity] = {Boxed<const char*>("*").abi()};
    for (int i = 0; i < sizes.size(); ++i)
      pattern[1 + i] = Value(sizes[i]).abi();
    call.Fail(
        kCardlessRuntimeError, "Given normalized_shape=", sizes,
        ", expected input with shape ",
        CardlessValue{
            .tag = kCardlessList, .count = 1 + sizes.size(), .items = pattern},
        ", but got input of size", input.sizes());
  }

  // Returns the shape of a statistic, which has one element for each row.
  Shape RowSizes() const {
    return input_.sizes().First(leading_) + Shape::Filled(sizes_.size(), 1);
  }

  // Returns a view of `parameter` with the input's rank. An absent tensor stays
  // absent.
  Tensor Broadcast(const char* name, Tensor parameter) const {
    if (!parameter) return parameter;
    call_.CheckShape(name, parameter, sizes_);
    return parameter.Expand(Shape::Filled(leading_, 1) + sizes_);
  }

 private:
  Call call_;
  Tensor input_;
  Shape sizes_;
  int leading_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_NORMALIZATION_TRAILING_H_
