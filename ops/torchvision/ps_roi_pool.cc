// torchvision's position-sensitive RoI pooling. As in torchvision, only the
// backward operator reaches the last row and column of an image.

#include <array>
#include <cstdint>

#include "ops/torchvision/pixel_spans.h"
#include "ops/torchvision/pooled_regions.h"

namespace cardless {
namespace {

struct PsRoiPool {
  static constexpr auto kOp = "torchvision::ps_roi_pool";
  static constexpr auto kSignature =
      "extern (Tensor input, Tensor rois, float spatial_scale, "
      "SymInt pooled_height, SymInt pooled_width) -> (Tensor, Tensor)";
  static std::array<Tensor, 2> Plan(Call call, Tensor input, Tensor rois,
                                    double scale, int64_t height,
                                    int64_t width) {
    const auto regions = PooledRegions::Of(call, Channels::kOneForEachBin,
                                           input, rois, height, width);
    return {regions.Pool(PixelSpans{
                .scale = scale, .margin = 1, .is_position_sensitive = true}),
            regions.ChannelMapping()};
  }
};

struct PsRoiPoolBackward {
  static constexpr auto kOp = "torchvision::_ps_roi_pool_backward";
  static constexpr auto kSignature =
      "extern (Tensor grad, Tensor rois, Tensor channel_mapping, "
      "float spatial_scale, SymInt pooled_height, SymInt pooled_width, "
      "SymInt batch_size, SymInt channels, SymInt height, SymInt width) -> "
      "Tensor";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, grad);
    CARDLESS_ARGUMENT(Tensor, rois);
    CARDLESS_ARGUMENT(Tensor, channel_mapping);
    CARDLESS_ARGUMENT(double, spatial_scale);
    CARDLESS_ARGUMENT(int64_t, pooled_height);
    CARDLESS_ARGUMENT(int64_t, pooled_width);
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
        PixelSpans{.scale = in.spatial_scale, .is_position_sensitive = true});
  }
};

}  // namespace

CARDLESS_EXPORT(PsRoiPool, PsRoiPoolBackward);

}  // namespace cardless
