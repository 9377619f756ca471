// The plans of reflection and replication padding. A negative amount of padding
// crops the image.

#ifndef CARDLESS_OPS_ATEN_PADDING_BORDERS_H_
#define CARDLESS_OPS_ATEN_PADDING_BORDERS_H_

#include <cstdint>

#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/blend.h"
#include "ops/lib/resampling/gather.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

struct Border {
  int64_t inputs = 1;
  int64_t before = 0;
  int64_t outputs = 1;
};

struct Replicating : Border {
  static bool Allows(int64_t, int64_t) { return true; }
  Span At(int64_t output) const {
    return {Clamp<int64_t>(output - before, 0, inputs - 1)};
  }
};

struct Reflecting : Border {
  static bool Allows(int64_t amount, int64_t inputs) { return amount < inputs; }
  Span At(int64_t output) const {
    const int64_t position = output - before;
    if (position < 0) return {-position};
    return {position < inputs ? position : 2 * (inputs - 1) - position};
  }
};

// `padding` lists the amounts before and after each dimension, starting with
// the last dimension.
template <typename Axis>
Axes<Axis> PaddedAxes(Call call, Tensor self, int dims, const Shape& padding) {
  // Below this limit, adding the amounts to a size cannot overflow.
  constexpr int64_t kMost = INT64_MAX / 4;
  CheckLength(call, "padding", padding, 2 * dims);
  CheckImages(call, self, dims);
  const auto axes = MakeAxes(dims, [&](int i) {
    const int64_t inputs = self.size(i - dims);
    const int64_t before = padding[2 * (dims - i) - 2];
    const int64_t after = padding[2 * (dims - i) - 1];
    for (const int64_t amount : {before, after}) {
      call.Check(amount >= -kMost && amount <= kMost, "padding ", padding,
                 " is too large");
      call.Check(Axis::Allows(amount, inputs),
                 "Padding size should be less than the corresponding input "
                 "dimension, but got padding ",
                 padding, " for an input of shape ", self.sizes());
    }
    return Axis{{inputs, before, before + inputs + after}};
  });
  bool keeps_any = false;
  for (int i = 3 - dims; i < 3; ++i) keeps_any |= axes[i].outputs > 0;
  call.Check(keeps_any, "an input of shape ", self.sizes(),
             " is too small for the padding ", padding);
  return axes;
}

template <typename Axis, int kDims>
struct Padding {
  static Tensor Plan(Call call, Tensor self, const Shape& padding) {
    const auto axes = PaddedAxes<Axis>(call, self, kDims, padding);
    call.CheckDtype(kNumbers, self.dtype());
    return Gather(call, self, kDims, axes);
  }
};

template <typename Axis, int kDims>
struct PaddingBackward {
  static Tensor Plan(Call call, Tensor grad, Tensor self,
                     const Shape& padding) {
    const auto axes = PaddedAxes<Axis>(call, self, kDims, padding);
    call.CheckShape("grad_output", grad, OutputSizes(self, kDims, axes));
    call.CheckSameDtype(self, grad);
    return SpreadGradient(call, Images(call, kDims, self), axes, grad,
                          self.sizes());
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_PADDING_BORDERS_H_
