#include <cstdint>

#include "ops/aten/patches/patches.h"
#include "ops/lib/common/words.h"

namespace cardless {
namespace {

template <typename T>
void CopyPatches(Call call, const Axes<Window>& windows, Tensor images,
                 Tensor patches) {
  const auto kernel = [windows](Run run, Block<const T> images,
                                View<T> patches) {
    const auto copy = [](Row<T> to, Row<const T> from, int64_t count) {
      if (from.stride == 1) {
        __builtin_memcpy(to.data, from.data, count * sizeof(T));
      } else {
        for (int64_t x = 0; x < count; ++x) to.data[x] = from[x];
      }
    };
    const int64_t width = patches.size(2);
    const int64_t taps = patches.size(1) * width;
    const int64_t area = patches.size(3) * patches.size(4);
    const bool pads = windows[1].padding > 0 || windows[2].padding > 0;
    run.ForEach(images.planes * taps, area, [&](int64_t tap) {
      if (pads) Clear(patches.data() + tap * area, area);
      ForEachTapRow(windows, patches, images, tap / taps, tap % taps / width,
                    tap % width, copy);
    });
  };
  Launch(call, kernel, Reads(images), Writes(patches));
}

struct Im2col {
  static constexpr auto kOp = "aten::im2col";
  static Tensor Plan(Call call, Tensor self, const Shape& kernel_size,
                     const Shape& dilation, const Shape& padding,
                     const Shape& stride) {
    CheckImages(call, self, 2);
    const auto windows = PatchWindows(call, self.sizes().From(self.rank() - 2),
                                      kernel_size, dilation, padding, stride);
    call.CheckDtype(kFloats | kBools, self.dtype());
    const Tensor result =
        call.Result(0, self.dtype(), ColumnSizes(call, self.sizes(), windows));
    if (result.numel() == 0) return result;
    const Tensor images = Images(call, 2).Read(self, self.dtype());
    const Shape sizes = PatchSizes(images.size(0), windows);
    const Tensor patches = result.Strided(sizes, sizes.ContiguousStrides());
    VisitWord(self.dtype(), [&]<typename Word>() {
      CopyPatches<Word>(call, windows, images, patches);
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(Im2col);

}  // namespace cardless
