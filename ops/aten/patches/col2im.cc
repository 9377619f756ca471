#include <cstdint>

#include "ops/aten/patches/patches.h"

namespace cardless {
namespace {

struct Col2im {
  static constexpr auto kOp = "aten::col2im";
  static Tensor Plan(Call call, Tensor self, const Shape& output_size,
                     const Shape& kernel_size, const Shape& dilation,
                     const Shape& padding, const Shape& stride) {
    CheckLength(call, "output_size", output_size, 2);
    for (const int64_t size : output_size) {
      call.Check(size > 0 && size <= INT64_MAX / 2,
                 "Expected output spatial size to be positive and to fit in "
                 "memory, but got ",
                 output_size);
    }
    const auto windows =
        PatchWindows(call, output_size, kernel_size, dilation, padding, stride);
    CheckImages(call, self, 1);
    const int64_t taps = kernel_size.Product();
    call.Check(self.size(-2) % taps == 0,
               "Expected size of input's dimension 1 to be divisible by the "
               "product of kernel_size, but got shape ",
               self.sizes(), " and kernel_size=", kernel_size);
    const Shape sizes = self.sizes().First(self.rank() - 2) +
                        Shape{self.size(-2) / taps} + output_size;
    const int64_t blocks = ColumnSizes(call, sizes, windows)[-1];
    call.Check(self.size(-1) == blocks,
               "expected size of input's dimension 2 to match the calculated "
               "number of sliding blocks, ",
               blocks, ", but got ", self.size(-1));
    call.CheckDtype(kFloats | kBools, self.dtype());
    return Images(call, 2).Transform(
        self, sizes, WideType(self.dtype()), [&](Tensor from, Tensor to) {
          const Shape patches = PatchSizes(to.size(0), windows);
          Fold(call, windows,
               from.Strided(patches, patches.ContiguousStrides()), to);
        });
  }
};

}  // namespace

CARDLESS_EXPORT(Col2im);

}  // namespace cardless
