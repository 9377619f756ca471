#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/pooling/window.h"

namespace cardless {
namespace {

struct MaxPool2dBackward {
  static constexpr auto kOp = "aten::max_pool2d_with_indices_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor self,
                     const Shape& kernel_size, const Shape& stride,
                     const Shape& padding, const Shape& dilation,
                     bool ceil_mode, Tensor indices) {
    const Shape pooled =
        PooledSizes(self, Windows2d(call, self, kernel_size, stride, padding,
                                    dilation, ceil_mode));
    call.CheckShape("grad_output", grad, pooled);
    call.CheckShape("indices", indices, pooled);
    call.CheckSameDtype(self, grad);
    call.CheckDtype(1 << kCardlessI64, indices.dtype());
    const Tensor result = call.Result(0, self.dtype(), self.sizes());

    call.Dispatch<kFloats>(self.dtype(), [&]<typename T>() {
      const auto kernel = [](Run run, View<const T> grad,
                             View<const int64_t> indices, View<T> result) {
        const int64_t height = grad.size(-2);
        const int64_t area = result.size(-2) * result.size(-1);
        run.ForEach(grad.rows() / height, area, [&](int64_t plane) {
          T* sums = result.data() + plane * area;
          std::fill_n(sums, area, T{0});
          for (int64_t y = plane * height; y < (plane + 1) * height; ++y) {
            const Row<const T> values = grad.row(y);
            const Row<const int64_t> targets = indices.row(y);
            for (int64_t x = 0; x < grad.size(-1); ++x) {
              const int64_t at = targets[x];
              if (at < -1 || at >= area) {
                return run.Fail(kCardlessIndexError, "index ", at,
                                " is out of bounds for a plane of ", area,
                                " elements");
              }
              // -1 is a window that lay wholly in the padding.
              if (at >= 0) sums[at] = sums[at] + values[x];
            }
          }
        });
      };
      Launch(call, kernel, Reads(grad), Reads(indices), Writes(result));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(MaxPool2dBackward);

}  // namespace cardless
