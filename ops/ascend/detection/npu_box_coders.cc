// Encodes boxes as deltas from anchors, (dx, dy, log dw, log dh), and decodes
// them. Each formula handles one axis, and takes the low and the high
// coordinate of a box.

#include <array>
#include <cstdint>

#include "core/plugin/pointwise.h"
#include "ops/lib/detection/boxes.h"

namespace cardless {
namespace {

void AcceptPaired(Call call, const char* name, Layout boxes,
                  const char* other_name, Layout others) {
  AcceptBoxes(call, name, boxes);
  AcceptBoxes(call, other_name, others);
  AcceptShape(call, other_name, others, boxes.sizes());
}

// Queues Op on columns `axis` and `axis + 2` of each matrix.
template <typename Op>
void MapAxis(Call call, int axis, Tensor result, Tensor a, Tensor b,
             auto... others) {
  Map<Op>(call,
          {Column(a, axis), Column(a, axis + 2), Column(b, axis),
           Column(b, axis + 2), others...},
          Column(result, axis), Column(result, axis + 2));
}

struct Whiten : OnFloats<1> {
  static auto Apply(auto x, auto mean, auto std) { return (x - mean) / std; }
};

// The means and the standard deviations that normalize the four deltas.
struct DeltaStatistics : NamedArguments {
  CARDLESS_ARGUMENT(double, means0);
  CARDLESS_ARGUMENT(double, means1);
  CARDLESS_ARGUMENT(double, means2);
  CARDLESS_ARGUMENT(double, means3);
  CARDLESS_ARGUMENT(double, stds0);
  CARDLESS_ARGUMENT(double, stds1);
  CARDLESS_ARGUMENT(double, stds2);
  CARDLESS_ARGUMENT(double, stds3);
};

// A box includes both of its end coordinates, so its size is high - low + 1.
// The card computes in fp16 whatever the dtype of the input.
struct BoundingBoxEncode : OnFloats<4> {
  static constexpr auto kOp = "npu::npu_bounding_box_encode";
  static constexpr auto kSignature =
      "(Tensor anchor_box, Tensor ground_truth_box, float means0, "
      "float means1, float means2, float means3, float stds0, float stds1, "
      "float stds2, float stds3) -> Tensor";
  static constexpr auto kSizes = "anchor_box";

  static auto Apply(auto low, auto high, auto gt_low, auto gt_high) {
    const auto size = high - low + 1;
    return std::array{(gt_low + gt_high - low - high) / 2 / size,
                      Log((gt_high - gt_low + 1) / size)};
  }

  struct Arguments : DeltaStatistics {
    CARDLESS_ARGUMENT(Tensor, anchor_box);
    CARDLESS_ARGUMENT(Tensor, ground_truth_box);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptPaired(call, "anchor_box", in.anchor_box, "ground_truth_box",
                 in.ground_truth_box);
    const double means[] = {in.means0, in.means1, in.means2, in.means3};
    const double stds[] = {in.stds0, in.stds1, in.stds2, in.stds3};
    const Tensor half_anchors = call.Cast(in.anchor_box, kCardlessF16);
    const Tensor half_truths = call.Cast(in.ground_truth_box, kCardlessF16);
    const Tensor deltas = call.Temporary(kCardlessF16, in.anchor_box.sizes());
    for (const int axis : {0, 1})
      MapAxis<BoundingBoxEncode>(call, axis, deltas, half_anchors, half_truths);
    const Tensor result = call.Temporary(kCardlessF16, in.anchor_box.sizes());
    for (int i = 0; i < 4; ++i)
      Map<Whiten>(call, {Column(deltas, i), means[i], stds[i]},
                  Column(result, i));
    return call.Cast(result, in.anchor_box.dtype());
  }
};

struct BoundingBoxDecode : OnFloats<4> {
  static constexpr auto kOp = "npu::npu_bounding_box_decode";
  static constexpr auto kSignature =
      "(Tensor rois, Tensor deltas, float means0, float means1, float means2, "
      "float means3, float stds0, float stds1, float stds2, float stds3, "
      "int[1] max_shape, float wh_ratio_clip) -> Tensor";
  static constexpr auto kSizes = "rois";

  static auto Apply(auto low, auto high, auto shift, auto growth,
                    auto shift_mean, auto shift_std, auto growth_mean,
                    auto growth_std, auto most_growth, auto last) {
    const auto size = high - low + 1;
    const auto centre =
        (low + high) / 2 + size * (shift * shift_std + shift_mean);
    const auto log_ratio =
        Min(most_growth, Max(-most_growth, growth * growth_std + growth_mean));
    const auto reach = (size * Exp(log_ratio) - 1) / 2;
    return std::array{Min(last, Max(0, centre - reach)),
                      Min(last, Max(0, centre + reach))};
  }

  struct Arguments : DeltaStatistics {
    CARDLESS_ARGUMENT(Tensor, rois);
    CARDLESS_ARGUMENT(Tensor, deltas);
    CARDLESS_ARGUMENT(Shape, max_shape);
    CARDLESS_ARGUMENT(double, wh_ratio_clip);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptPaired(call, "rois", in.rois, "deltas", in.deltas);
    call.Check(
        in.max_shape.size() == 2 && in.max_shape[0] > 0 && in.max_shape[1] > 0,
        "`max_shape` is ", in.max_shape, ", but needs a height and a width");
    call.Check(in.wh_ratio_clip > 0, "`wh_ratio_clip` is ", in.wh_ratio_clip,
               ", but has to be positive");
    const double most = __builtin_fabs(__builtin_log(in.wh_ratio_clip));
    const Tensor result = call.Result(0, in.rois.dtype(), in.rois.sizes());
    MapAxis<BoundingBoxDecode>(call, 0, result, in.rois, in.deltas, in.means0,
                               in.stds0, in.means2, in.stds2, most,
                               in.max_shape[1] - 1);
    MapAxis<BoundingBoxDecode>(call, 1, result, in.rois, in.deltas, in.means1,
                               in.stds1, in.means3, in.stds3, most,
                               in.max_shape[0] - 1);
    return result;
  }
};

// `performance_mode` only allows the card to be less precise, so it has no
// effect here.
struct YoloBoxesEncode : OnFloats<5> {
  static constexpr auto kOp = "npu::npu_yolo_boxes_encode";
  static constexpr auto kSignature =
      "(Tensor self, Tensor gt_bboxes, Tensor stride, "
      "bool performance_mode=False) -> Tensor";
  static constexpr auto kSizes = "gt_bboxes";
  static constexpr double kLeast = 1e-6;

  static auto Apply(auto low, auto high, auto gt_low, auto gt_high,
                    auto stride) {
    const auto in_cell = (gt_low + gt_high - low - high) / 2 / stride + 0.5;
    return std::array{Min(1 - kLeast, Max(kLeast, in_cell)),
                      Log(Max(kLeast, (gt_high - gt_low) / (high - low)))};
  }

  static Tensor Plan(Call call, Tensor self, Tensor truths, Tensor stride,
                     bool /*performance_mode*/) {
    AcceptPaired(call, "self", self, "gt_bboxes", truths);
    AcceptShape(call, "stride", stride, {self.size(0)});
    AcceptDtypes(call, "stride", stride, kIntegers);
    const Tensor result = call.Result(0, truths.dtype(), truths.sizes());
    for (const int axis : {0, 1})
      MapAxis<YoloBoxesEncode>(call, axis, result, self, truths,
                               stride.Unsqueeze(1));
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(BoundingBoxEncode, BoundingBoxDecode, YoloBoxesEncode);

}  // namespace cardless
