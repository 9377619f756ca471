// The plans of the upsampling operators. As in their schemas, `Scales` has one
// Scale for each spatial dimension.

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_UPSAMPLING_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_UPSAMPLING_H_

#include <array>
#include <cstdint>

#include "ops/aten/resampling/scaling.h"  // IWYU pragma: export
#include "ops/lib/resampling/axes.h"
#include "ops/lib/resampling/blend.h"
#include "ops/lib/resampling/gather.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Checks the arguments that all upsampling operators share, and queues their
// kernels.
class Upsampling {
 public:
  template <typename... Scales>
  Upsampling(Call call, const Shape& input_size, const Shape& output_size,
             bool align_corners, Dtype dtype, Scales... scales)
      : call_(call), dims_(sizeof...(scales)), input_size_(input_size) {
    CheckLength(call, "output_size", output_size, dims_);
    CheckLength(call, "input_size", input_size, dims_ + 2);
    const std::array<Scale, 3> factors = {scales...};
    axes_ = MakeAxes(dims_, [&](int i) {
      call.Check(
          input_size[i + 2] > 0 && output_size[i] > 0,
          "Input and output sizes should be greater than 0, but got input ",
          input_size, " and output ", output_size);
      return Scaling(input_size[i + 2], output_size[i], align_corners,
                     factors[i], dtype);
    });
    output_size_ = Resized(input_size, output_size);
  }

  template <typename Axis>
  Tensor Pick(Tensor self) const {
    CheckInput(self, kFloats | 1 << kCardlessU8);
    return Gather(call_, self, dims_, As<Axis>());
  }

  template <typename Axis>
  Tensor Interpolate(Tensor self) const {
    CheckInput(self, kFloats | (dims_ == 2 ? 1 << kCardlessU8 : 0));
    const bool bytes = self.dtype() == kCardlessU8;
    return Images(call_, dims_, self)
        .Transform(self, output_size_, bytes ? kCardlessF64 : self.dtype(),
                   [&](Tensor from, Tensor to) {
                     if (!bytes) return Blend(call_, As<Axis>(), from, to);
                     // uint8 images are rounded after each axis, starting with
                     // the width.
                     Shape sizes = from.sizes();
                     sizes[3] = to.size(3);
                     const Tensor between =
                         call_.Temporary(from.dtype(), sizes);
                     BlendBytes<Axis>(2, from, between);
                     BlendBytes<Axis>(1, between, to);
                   });
  }

  template <typename Axis>
  Tensor Gradient(Tensor grad) const {
    call_.CheckShape("grad_output", grad, output_size_);
    return SpreadGradient(call_, Images(call_, dims_, grad), As<Axis>(), grad,
                          input_size_);
  }

 private:
  template <typename Axis>
  Axes<Axis> As() const {
    Axes<Axis> axes;
    for (int i = 0; i < 3; ++i) static_cast<Scaling&>(axes[i]) = axes_[i];
    return axes;
  }

  void CheckInput(Tensor self, DtypeSet accepted) const {
    call_.Check(self.size(1) > 0, "Non-empty ", self.rank(),
                "D data tensor expected but got a tensor with sizes ",
                self.sizes());
    call_.CheckDtype(accepted, self.dtype());
  }

  // Interpolates between fp64 blocks along only the height (axis 1) or the
  // width (axis 2), and rounds the results to the values of uint8.
  template <typename Axis>
  void BlendBytes(int axis, Tensor from, Tensor to) const {
    Axes<Axis> axes = As<Axis>();
    Axis& other = axes[3 - axis];
    other = Axis();
    other.inputs = other.outputs = from.size(4 - axis);
    Blend(call_, axes, from, to);
    const auto round = [](Run run, View<double> sums) {
      run.ForEach(sums.numel(), 1, [data = sums.data()](int64_t i) {
        data[i] = static_cast<uint8_t>(Clamp(data[i] + 0.5, 0.0, 255.0));
      });
    };
    Launch(call_, round, Updates(to));
  }

  Call call_;
  int dims_;
  Shape input_size_;
  Shape output_size_;
  Axes<Scaling> axes_;
};

// The nearest input pixel is computed in fp32, whatever the tensor's dtype.
template <typename Axis, typename... Scales>
struct NearestUpsampling {
  static Tensor Plan(Call call, Tensor self, const Shape& output_size,
                     Scales... scales) {
    return Upsampling(call, self.sizes(), output_size, false, kCardlessF32,
                      scales...)
        .template Pick<Axis>(self);
  }
};

template <typename Axis, typename... Scales>
struct NearestUpsamplingBackward {
  static Tensor Plan(Call call, Tensor grad, const Shape& output_size,
                     const Shape& input_size, Scales... scales) {
    return Upsampling(call, input_size, output_size, false, kCardlessF32,
                      scales...)
        .template Gradient<Axis>(grad);
  }
};

template <typename Method, typename... Scales>
struct FilteredUpsampling {
  static Tensor Plan(Call call, Tensor self, const Shape& output_size,
                     bool align_corners, Scales... scales) {
    return Upsampling(call, self.sizes(), output_size, align_corners,
                      self.dtype(), scales...)
        .template Interpolate<Weighted<Method>>(self);
  }
};

template <typename Method, typename... Scales>
struct FilteredUpsamplingBackward {
  static Tensor Plan(Call call, Tensor grad, const Shape& output_size,
                     const Shape& input_size, bool align_corners,
                     Scales... scales) {
    return Upsampling(call, input_size, output_size, align_corners,
                      grad.dtype(), scales...)
        .template Gradient<Weighted<Method>>(grad);
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RESAMPLING_UPSAMPLING_H_
