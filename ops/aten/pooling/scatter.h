// Scatters values to the indices that max pooling returned, for its gradient
// and for max unpooling.

#ifndef CARDLESS_OPS_ATEN_POOLING_SCATTER_H_
#define CARDLESS_OPS_ATEN_POOLING_SCATTER_H_

#include <cstdint>
#include <type_traits>

#include "ops/lib/common/vectors.h"
#include "ops/lib/resampling/images.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Calls `body(offset, value)` for each value of one plane, with the offset that
// its index selects in a plane of `pixels` pixels. A negative index is skipped.
// Returns the first index outside [least, pixels), or null if there is none.
template <typename T>
const int64_t* ForEachTarget(Block<const T> values,
                             Block<const int64_t> indices, int64_t plane,
                             int64_t least, int64_t pixels, auto body) {
  const T* value = values.Plane(plane);
  const int64_t* index = indices.Plane(plane);
  const int64_t size = values.plane_size();
  const auto scatter = [&](auto lanes) -> const int64_t* {
    for (int64_t i = 0; i < size; i += lanes) {
      for (int64_t lane = 0; lane < lanes; ++lane) {
        const int64_t at = index[i + lane];
        if (at >= 0 && at < pixels) {
          body(at * lanes + lane, value[i + lane]);
        } else if (at < least || at >= pixels) {
          return index + i + lane;
        }
      }
    }
    return nullptr;
  };
  return values.lanes == 1 ? scatter(std::integral_constant<int64_t, 1>())
                           : scatter(values.lanes);
}

// Allocates a result of the shape `sizes`, and queues `fill(run, values,
// indices, result, begin, end)`. That function has to zero the planes [begin,
// end) and scatter into them.
Tensor Scatter(Call call, const Images& images, Tensor values, Tensor indices,
               const Shape& sizes, auto fill) {
  call.Check(
      indices.dtype() == kCardlessI64,
      "elements in indices should be type int64 but got: ", indices.dtype());
  call.Check(indices.sizes() == values.sizes(),
             "Expected shape of indices to be ", values.sizes(), ", but got ",
             indices.sizes());
  call.CheckDtype(kFloats, values.dtype());
  return images.Transform(
      values, sizes, values.dtype(), [&](Tensor from, Tensor to) {
        call.Dispatch<kFloats>(values.dtype(), [&]<typename T>() {
          const auto kernel = [fill](Run run, Block<const T> values,
                                     Block<const int64_t> indices,
                                     Block<T> result) {
            run.ForRanges(result.planes, result.plane_size(),
                          [&](int64_t begin, int64_t end) {
                            fill(run, values, indices, result, begin, end);
                          });
          };
          Launch(call, kernel, Reads(from),
                 Reads(images.Read(indices, kCardlessI64)), Writes(to));
        });
      });
}

// Returns the gradient of any max pooling that maps `self` to the shape
// `pooled`.
inline Tensor MaximaGradient(Call call, const Images& images, Tensor grad,
                             Tensor self, Tensor indices, const Shape& pooled) {
  call.CheckShape("grad_output", grad, pooled);
  call.CheckSameDtype(self, grad);
  return Scatter(
      call, images, grad, indices, self.sizes(),
      []<typename T>(Run run, Block<const T> grad, Block<const int64_t> indices,
                     Block<T> result, int64_t begin, int64_t end) {
        using Sum = LaneOf<T>;
        constexpr bool kIs16Bit = sizeof(T) < sizeof(Sum);
        const int64_t size = result.plane_size();
        // fp16 and bf16 are summed in a separate fp32 buffer.
        Sum* aside = run.Scratch<Sum>(kIs16Bit ? size : 0);
        for (int64_t plane = begin; plane < end; ++plane) {
          T* const pixels = result.Plane(plane);
          Sum* sums = aside;
          if constexpr (!kIs16Bit) sums = pixels;
          Clear(sums, size);
          // An index of -1 marks a window that lay entirely in the padding.
          const int64_t* bad =
              ForEachTarget(grad, indices, plane, -1, result.pixels(),
                            [sums](int64_t at, T term) { sums[at] += term; });
          if constexpr (kIs16Bit) ConvertElements(pixels, sums, size);
          if (bad != nullptr) {
            return run.Fail(kCardlessIndexError, "index ", *bad,
                            " is out of bounds for a plane of ",
                            result.pixels(), " elements");
          }
        }
      });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_POOLING_SCATTER_H_
