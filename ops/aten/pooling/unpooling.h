// The plan that max_unpool2d and max_unpool3d share.

#ifndef CARDLESS_OPS_ATEN_POOLING_UNPOOLING_H_
#define CARDLESS_OPS_ATEN_POOLING_UNPOOLING_H_

#include <cstdint>

#include "ops/aten/pooling/scatter.h"
#include "ops/lib/pooling/window.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// If several values have the same index, the last one wins.
inline Tensor Unpool(Call call, Tensor self, int dims, Tensor indices,
                     const Shape& output_size) {
  CheckLength(call, "output_size", output_size, dims);
  CheckImages(call, self, dims);
  for (const int64_t size : output_size) {
    call.Check(size > 0 || (size == 0 && self.numel() == 0),
               "output_size must have room for the values, but got ",
               output_size);
  }
  return Scatter(
      call, PlanarImages(call, dims, self), self, indices,
      Resized(self.sizes(), output_size),
      []<typename T>(Run run, Block<const T> values,
                     Block<const int64_t> indices, Block<T> result,
                     int64_t begin, int64_t end) {
        for (int64_t plane = begin; plane < end; ++plane) {
          T* pixels = result.Plane(plane);
          Clear(pixels, result.plane_size());
          const int64_t* bad =
              ForEachTarget(values, indices, plane, 0, result.pixels(),
                            [&](int64_t at, T value) { pixels[at] = value; });
          if (bad != nullptr) {
            return run.Fail(kCardlessRuntimeError,
                            "Found an invalid max index: ", *bad,
                            ", for a plane of ", result.pixels(), " elements");
          }
        }
      });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_POOLING_UNPOOLING_H_
