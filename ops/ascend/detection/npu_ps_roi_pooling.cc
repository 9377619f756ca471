// Position-sensitive RoI pooling, as in R-FCN. `rois` is [images, 5, regions
// per image].

#include <algorithm>
#include <cstdint>

#include "ops/lib/detection/regions.h"

namespace cardless {
namespace {

// Each bin is the mean of a range of whole pixels, and reads its own channels.
// See regions.h.
struct PositionSensitive {
  template <typename T>
  bool Weigh(double low, double high, int64_t index, int64_t count,
             Bin<T>& bin) const {
    const double start = __builtin_round(low) * scale;
    const double length = (__builtin_round(high) + 1) * scale - start;
    if (!__builtin_isfinite(length)) return false;
    const auto border = [&](int64_t i) {
      return std::clamp(start + std::max(length, 0.1) /
                                    static_cast<double>(count) *
                                    static_cast<double>(i),
                        0.0, static_cast<double>(bin.size));
    };
    bin.Average(static_cast<int64_t>(border(index)),
                static_cast<int64_t>(__builtin_ceil(border(index + 1))));
    return true;
  }

  double scale;
  bool is_position_sensitive = true;
};

// Checks the arguments, and returns `rois` with one row per region.
Tensor RegionRows(Call call, Tensor rois, int64_t group_size,
                  int64_t output_dim) {
  // These bounds keep the number of channels from overflowing.
  AcceptRange(call, "group_size", group_size, 1, INT16_MAX);
  AcceptRange(call, "output_dim", output_dim, 1, INT32_MAX);
  AcceptDtypes(call, "rois", rois, kFloats);
  AcceptRank(call, "rois", rois, 3);
  AcceptShape(call, "rois", rois, {rois.size(0), 5, rois.size(2)});
  return call.Reshape(rois.Arrange({0, 2, 1}), {rois.numel() / 5, 5});
}

struct PsRoiPooling {
  static constexpr auto kOp = "npu::npu_ps_roi_pooling";
  static constexpr auto kSignature =
      "(Tensor self, Tensor rois, float spatial_scale, int group_size, "
      "int output_dim) -> Tensor";
  static constexpr auto kBackward =
      "self: _npu_ps_roi_pooling_backward(grad, self, rois, spatial_scale, "
      "group_size, output_dim)";
  static constexpr auto kSizes =
      "[rois.size(0) * rois.size(2), output_dim, group_size, group_size]";
  static Tensor Plan(Call call, Tensor self, Tensor rois, double scale,
                     int64_t group, int64_t channels) {
    const Tensor rows = RegionRows(call, rois, group, channels);
    AcceptDtypes(call, "self", self, kFloats);
    AcceptRank(call, "self", self, 4);
    AcceptShape(
        call, "self", self,
        Shape{rois.size(0), channels * group * group} + self.sizes().From(2));
    return TransferRegions(call, Direction::kPool, PositionSensitive{scale},
                           self, rows, {rows.size(0), channels, group, group});
  }
};

struct PsRoiPoolingBackward {
  static constexpr auto kOp = "npu::npu_ps_roi_pooling_backward";
  static constexpr auto kSignature =
      "(Tensor output_grad, Tensor rois, float spatial_scale, int group_size, "
      "int output_dim, SymInt[] input_size) -> Tensor";
  static constexpr auto kSizes =
      "[rois.size(0), output_dim * group_size**2, *input_size]";
  static Tensor Plan(Call call, Tensor grad, Tensor rois, double scale,
                     int64_t group, int64_t channels, const Shape& size) {
    const Tensor rows = RegionRows(call, rois, group, channels);
    call.Check(size.size() == 2, "`input_size` is ", size,
               ", but needs a height and a width");
    AcceptDtypes(call, "output_grad", grad, kFloats);
    AcceptShape(call, "output_grad", grad,
                {rows.size(0), channels, group, group});
    return TransferRegions(
        call, Direction::kSpread, PositionSensitive{scale}, grad, rows,
        Shape{rois.size(0), channels * group * group} + size);
  }
};

struct PsRoiPoolingGradient {
  static constexpr auto kOp = "npu::_npu_ps_roi_pooling_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor self, Tensor rois, float spatial_scale, "
      "int group_size, int output_dim) -> Tensor";
  static constexpr auto kSizes =
      "[rois.size(0), output_dim * group_size**2, *self.shape[2:]]";
  static Tensor Plan(Call call, Tensor grad, Tensor self, Tensor rois,
                     double scale, int64_t group, int64_t channels) {
    AcceptRank(call, "self", self, 4);
    return PsRoiPoolingBackward::Plan(call, grad, rois, scale, group, channels,
                                      self.sizes().From(2));
  }
};

}  // namespace

CARDLESS_EXPORT(PsRoiPooling, PsRoiPoolingBackward, PsRoiPoolingGradient);

}  // namespace cardless
