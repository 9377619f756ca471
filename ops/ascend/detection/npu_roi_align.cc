// RoIAlign and its gradient.

#include <cstdint>
#include <optional>

#include "ops/lib/detection/alignment.h"

namespace cardless {
namespace {

// `roi_end_mode` 1 includes the last pixel of a region. Modes 2 and 3 are
// torchvision's `aligned=True`.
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

// As on the card, this operator has no autograd formula. Callers use
// `npu_roi_alignbk` themselves.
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
    AcceptDtypes(call, "self", self, kFloats);
    AcceptRank(call, "self", self, 4);
    return TransferRegions(
        call, Direction::kPool, AcceptAlignment(call, scale, samples, end_mode),
        self, rois, PooledShape(call, self.sizes(), rois, height, width));
  }
};

// Unlike the forward operator, this takes the width before the height, and
// `roi_end_mode` defaults to 1.
struct RoiAlignBackward {
  static constexpr auto kOp = "npu::npu_roi_alignbk";
  static constexpr auto kSignature =
      "(Tensor self, Tensor rois, int[] xdiff_shape, int pooled_width, "
      "int pooled_height, float spatial_scale, int sample_num, "
      "int? roi_end_mode=None) -> Tensor";
  static constexpr auto kSizes = "xdiff_shape";
  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Tensor, rois);
    CARDLESS_ARGUMENT(Shape, xdiff_shape);
    CARDLESS_ARGUMENT(int64_t, pooled_width);
    CARDLESS_ARGUMENT(int64_t, pooled_height);
    CARDLESS_ARGUMENT(double, spatial_scale);
    CARDLESS_ARGUMENT(int64_t, sample_num);
    CARDLESS_ARGUMENT(std::optional<int64_t>, roi_end_mode);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    call.Check(in.xdiff_shape.size() == 4, "`xdiff_shape` is ", in.xdiff_shape,
               ", but needs 4 dimensions");
    AcceptDtypes(call, "self", in.self, kFloats);
    AcceptShape(call, "self", in.self,
                PooledShape(call, in.xdiff_shape, in.rois, in.pooled_height,
                            in.pooled_width));
    return TransferRegions(
        call, Direction::kSpread,
        AcceptAlignment(call, in.spatial_scale, in.sample_num,
                        in.roi_end_mode.value_or(1)),
        in.self, in.rois, in.xdiff_shape);
  }
};

}  // namespace

CARDLESS_EXPORT(RoiAlign, RoiAlignBackward);

}  // namespace cardless
