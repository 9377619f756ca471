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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad);
    CARDLESS_ARGUMENT(Tensor, rois);
    CARDLESS_ARGUMENT(double, spatial_scale);
    CARDLESS_ARGUMENT(int64_t, pooled_height);
    CARDLESS_ARGUMENT(int64_t, pooled_width);
    CARDLESS_ARGUMENT(int64_t, batch_size);
    CARDLESS_ARGUMENT(int64_t, channels);
    CARDLESS_ARGUMENT(int64_t, height);
    CARDLESS_ARGUMENT(int64_t, width);
    CARDLESS_ARGUMENT(int64_t, sampling_ratio);
    CARDLESS_ARGUMENT(bool, aligned);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    return PooledRegions::OfGradient(
               call, Channels::kOne, in.grad,
               {in.batch_size, in.channels, in.height, in.width}, in.rois,
               in.pooled_height, in.pooled_width)
        .Spread(
            AlignmentOf(call, in.spatial_scale, in.sampling_ratio, in.aligned));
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

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad);
    CARDLESS_ARGUMENT(Tensor, rois);
    CARDLESS_ARGUMENT(Tensor, channel_mapping);
    CARDLESS_ARGUMENT(double, spatial_scale);
    CARDLESS_ARGUMENT(int64_t, pooled_height);
    CARDLESS_ARGUMENT(int64_t, pooled_width);
    CARDLESS_ARGUMENT(int64_t, sampling_ratio);
    CARDLESS_ARGUMENT(int64_t, batch_size);
    CARDLESS_ARGUMENT(int64_t, channels);
    CARDLESS_ARGUMENT(int64_t, height);
    CARDLESS_ARGUMENT(int64_t, width);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    const auto regions = PooledRegions::OfGradient(
        call, Channels::kOneForEachBin, in.grad,
        {in.batch_size, in.channels, in.height, in.width}, in.rois,
        in.pooled_height, in.pooled_width);
    regions.AcceptChannelMapping(in.channel_mapping);
    return regions.Spread(
        SensitiveAlignmentOf(call, in.spatial_scale, in.sampling_ratio));
  }
};

}  // namespace

CARDLESS_EXPORT(RoiAlign, RoiAlignBackward, PsRoiAlign, PsRoiAlignBackward);

}  // namespace cardless
