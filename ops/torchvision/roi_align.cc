#include <array>
#include <cstdint>

#include "ops/lib/detection/alignment.h"
#include "ops/torchvision/pooled_regions.h"

namespace cardless {
namespace {

Alignment AlignmentOf(Call call, double scale, int64_t samples, bool aligned) {
  call.Check(samples <= Alignment::kMostSamples, "`sampling_ratio` is ",
             samples, ", but can be at most ", Alignment::kMostSamples);
  return {.scale = scale, .samples = samples, .aligned = aligned};
}

Alignment SensitiveAlignmentOf(Call call, double scale, int64_t samples) {
  Alignment alignment = AlignmentOf(call, scale, samples, /*aligned=*/true);
  alignment.is_position_sensitive = true;
  return alignment;
}

struct RoiAlign {
  static constexpr auto kOp = "torchvision::roi_align";
  static constexpr auto kSignature =
      "extern (Tensor input, Tensor rois, float spatial_scale, "
      "SymInt pooled_height, SymInt pooled_width, int sampling_ratio, "
      "bool aligned) -> Tensor";
  static Tensor Plan(Call call, Tensor input, Tensor rois, double scale,
                     int64_t height, int64_t width, int64_t samples,
                     bool aligned) {
    return PooledRegions::Of(call, Channels::kOne, input, rois, height, width)
        .Pool(AlignmentOf(call, scale, samples, aligned));
  }
};

struct RoiAlignBackward {
  static constexpr auto kOp = "torchvision::_roi_align_backward";
  static constexpr auto kSignature =
      "extern (Tensor grad, Tensor rois, float spatial_scale, "
      "SymInt pooled_height, SymInt pooled_width, SymInt batch_size, "
      "SymInt channels, SymInt height, SymInt width, int sampling_ratio, "
      "bool aligned) -> Tensor";
  static Tensor Plan(Call call, Tensor grad, Tensor rois, double scale,
                     int64_t height, int64_t width, int64_t n, int64_t c,
                     int64_t h, int64_t w, int64_t samples, bool aligned) {
    return PooledRegions::OfGradient(call, Channels::kOne, grad, {n, c, h, w},
                                     rois, height, width)
        .Spread(AlignmentOf(call, scale, samples, aligned));
  }
};

struct PsRoiAlign {
  static constexpr auto kOp = "torchvision::ps_roi_align";
  static constexpr auto kSignature =
      "extern (Tensor input, Tensor rois, float spatial_scale, "
      "SymInt pooled_height, SymInt pooled_width, int sampling_ratio) -> "
      "(Tensor, Tensor)";
  static std::array<Tensor, 2> Plan(Call call, Tensor input, Tensor rois,
                                    double scale, int64_t height, int64_t width,
                                    int64_t samples) {
    const auto regions = PooledRegions::Of(call, Channels::kOneForEachBin,
                                           input, rois, height, width);
    return {regions.Pool(SensitiveAlignmentOf(call, scale, samples)),
            regions.ChannelMapping()};
  }
};

struct PsRoiAlignBackward {
  static constexpr auto kOp = "torchvision::_ps_roi_align_backward";
  static constexpr auto kSignature =
      "extern (Tensor grad, Tensor rois, Tensor channel_mapping, "
      "float spatial_scale, SymInt pooled_height, SymInt pooled_width, "
      "int sampling_ratio, SymInt batch_size, SymInt channels, SymInt height, "
      "SymInt width) -> Tensor";
  static Tensor Plan(Call call, Tensor grad, Tensor rois, Tensor mapping,
                     double scale, int64_t height, int64_t width,
                     int64_t samples, int64_t n, int64_t c, int64_t h,
                     int64_t w) {
    const auto regions =
        PooledRegions::OfGradient(call, Channels::kOneForEachBin, grad,
                                  {n, c, h, w}, rois, height, width);
    regions.AcceptChannelMapping(mapping);
    return regions.Spread(SensitiveAlignmentOf(call, scale, samples));
  }
};

}  // namespace

CARDLESS_EXPORT(RoiAlign, RoiAlignBackward, PsRoiAlign, PsRoiAlignBackward);

}  // namespace cardless
