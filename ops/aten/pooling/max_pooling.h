// The plans of max pooling, with sliding and with adaptive windows.

#ifndef CARDLESS_OPS_ATEN_POOLING_MAX_POOLING_H_
#define CARDLESS_OPS_ATEN_POOLING_MAX_POOLING_H_

#include <array>

#include "ops/aten/pooling/maxima.h"
#include "ops/aten/pooling/scatter.h"
#include "ops/lib/pooling/window.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <int kDims>
struct MaxPooling {
  static std::array<Tensor, 2> Plan(Call call, Tensor self,
                                    const Shape& kernel_size,
                                    const Shape& stride, const Shape& padding,
                                    const Shape& dilation, bool ceil_mode) {
    const auto windows = PoolingWindows(call, self, kDims, kernel_size, stride,
                                        padding, dilation, ceil_mode);
    call.CheckDtype(kNumbers, self.dtype());
    return PoolMaxima<kWideNumbers>(call, Images(call, kDims, self), self,
                                    kDims, windows);
  }
};

template <int kDims>
struct MaxPoolingBackward {
  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad_output);
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Shape, kernel_size);
    CARDLESS_ARGUMENT(Shape, stride);
    CARDLESS_ARGUMENT(Shape, padding);
    CARDLESS_ARGUMENT(Shape, dilation);
    CARDLESS_ARGUMENT(bool, ceil_mode);
    CARDLESS_ARGUMENT(Tensor, indices);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const auto windows =
        PoolingWindows(call, in.self, kDims, in.kernel_size, in.stride,
                       in.padding, in.dilation, in.ceil_mode);
    return MaximaGradient(call, Images(call, kDims, in.self), in.grad_output,
                          in.self, in.indices,
                          OutputSizes(in.self, kDims, windows));
  }
};

template <int kDims>
struct AdaptiveMaxPooling {
  static std::array<Tensor, 2> Plan(Call call, Tensor self,
                                    const Shape& output_size) {
    return PoolMaxima(call, PlanarImages(call, kDims, self), self, kDims,
                      AdaptiveWindows(call, self, kDims, output_size));
  }
};

template <int kDims>
struct AdaptiveMaxPoolingBackward {
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor indices) {
    const auto windows = AdaptiveWindowsOf(call, self, kDims, grad);
    return MaximaGradient(call, PlanarImages(call, kDims, self), grad, self,
                          indices, OutputSizes(self, kDims, windows));
  }
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_POOLING_MAX_POOLING_H_
