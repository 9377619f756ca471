#include <cstdint>
#include <optional>

#include "ops/lib/detection/alignment.h"

namespace cardless {
namespace {

// End mode 1 counts the last pixel in. 2 and 3 are torchvision's `aligned`.
Alignment AcceptAlignment(Call call, double scale, int64_t samples,
                          int64_t end_mode) {
  AcceptRange(call, "sample_num", samples, 0, Alignment::kMostSamples);
  AcceptRange(call, "roi_end_mode", end_mode, 0, 3);
  return {.scale = scale,
          .samples = samples,
          .aligned = end_mode >= 2,
          .last_pixel = end_mode == 1 ? 1.0 : 0.0};
}

Shape PooledShape(Call call, const Shape& images, Layout rois, int64_t height,
                  int64_t width) {
  AcceptBoxes(call, "rois", rois, 5);
  AcceptRange(call, "pooled_height", height, 1);
  AcceptRange(call, "pooled_width", width, 1);
  return {rois.size(0), images[1], height, width};
}

// As on the card, autograd does not know its backward.
struct RoiAlign {
  static constexpr auto kOp = "npu::npu_roi_align";
  static constexpr auto kSignature =
      "(Tensor self, Tensor rois, float spatial_scale, int pooled_height, "
      "int pooled_width, int sample_num, int roi_end_mode) -> Tensor";
  static constexpr auto kSizes =
      "[rois.size(0), self.size(1), pooled_height, pooled_width]";
  static Tensor Plan(Call call, Tensor self, Tensor rois, double scale,
                     int64_t height, int64_t width, int64_t samples,
                     int64_t end_mode) {
    AcceptDtypes(call, "self", self, kCoordinates);
    AcceptRank(call, "self", self, 4);
    return TransferRegions(
        call, Direction::kPool, AcceptAlignment(call, scale, samples, end_mode),
        self, rois, PooledShape(call, self.sizes(), rois, height, width));
  }
};

// Here the width comes first, and the end mode is 1 by default.
struct RoiAlignBackward {
  static constexpr auto kOp = "npu::npu_roi_alignbk";
  static constexpr auto kSignature =
      "(Tensor self, Tensor rois, int[] xdiff_shape, int pooled_width, "
      "int pooled_height, float spatial_scale, int sample_num, "
      "int? roi_end_mode=None) -> Tensor";
  static constexpr auto kSizes = "xdiff_shape";
  static Tensor Plan(Call call, Tensor self, Tensor rois, const Shape& images,
                     int64_t width, int64_t height, double scale,
                     int64_t samples, std::optional<int64_t> end_mode) {
    call.Check(images.size() == 4, "`xdiff_shape` is ", images,
               ", but needs 4 dimensions");
    AcceptDtypes(call, "self", self, kCoordinates);
    AcceptShape(call, "self", self,
                PooledShape(call, images, rois, height, width));
    return TransferRegions(
        call, Direction::kSpread,
        AcceptAlignment(call, scale, samples, end_mode.value_or(1)), self, rois,
        images);
  }
};

}  // namespace

CARDLESS_EXPORT(RoiAlign, RoiAlignBackward);

}  // namespace cardless
