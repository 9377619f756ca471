// Which of YOLO's anchors answer for which ground truth.

#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/detection/boxes.h"

namespace cardless {
namespace {

// Flags the anchors of each cell that has a box's centre. `featmap_size` starts
// with the height, but `stride` with the width.
struct AnchorResponseFlags {
  static constexpr auto kOp = "npu::npu_anchor_response_flags";
  static constexpr auto kSignature =
      "(Tensor self, int[2] featmap_size, int[2] stride, "
      "int num_base_anchors) -> Tensor";
  static constexpr auto kSizes = "[prod(featmap_size) * num_base_anchors]";

  static Tensor Plan(Call call, Tensor self, const Shape& size,
                     const Shape& stride, int64_t anchors) {
    AcceptBoxes(call, "self", self);
    call.Check(size.size() == 2 && stride.size() == 2,
               "`featmap_size` and `stride` need 2 numbers each");
    for (const int axis : {0, 1}) {
      AcceptRange(call, "featmap_size", size[axis], 1, 1 << 20);
      AcceptRange(call, "stride", stride[axis], 1);
    }
    AcceptRange(call, "num_base_anchors", anchors, 1, 1 << 20);
    const Tensor flags =
        call.Result(0, kCardlessU8, {size.Product() * anchors});
    Launch(
        call,
        [=](Run run, View<uint8_t> flags, View<const double> boxes) {
          std::fill_n(flags.data(), flags.numel(), 0);
          for (int64_t i = 0; i < boxes.size(0); ++i) {
            const auto place = [&, box = boxes.row(i)](int axis) {
              return __builtin_floor((box[axis] + box[axis + 2]) / 2 /
                                     static_cast<double>(stride[axis]));
            };
            const double cell =
                place(1) * static_cast<double>(size[1]) + place(0);
            if (!IsIndex(cell, size.Product())) {
              return run.Fail(kCardlessIndexError, "the centre of box ", i,
                              " is outside the feature map");
            }
            std::fill_n(flags.data() + static_cast<int64_t>(cell) * anchors,
                        anchors, 1);
          }
        },
        Writes(flags), Reads(AsDoubles(call, self)));
    return flags;
  }
};

// A flagged box gets the number, from 1, of the ground truth that it overlaps
// most. Then each ground truth takes the flagged boxes that overlap it most.
struct GridAssignPositive {
  static constexpr auto kOp = "npu::npu_grid_assign_positive";
  static constexpr auto kSignature =
      "(Tensor self, Tensor overlaps, Tensor box_responsible_flags, "
      "Tensor max_overlaps, Tensor argmax_overlaps, Tensor gt_max_overlaps, "
      "Tensor gt_argmax_overlaps, int num_gts, float pos_iou_thr, "
      "float min_pos_iou, bool gt_max_assign_all) -> Tensor";
  static constexpr auto kSizes = "self";

  static Tensor Plan(Call call, Tensor self, Tensor overlaps, Tensor flags,
                     Tensor best, Tensor best_truth, Tensor gt_best,
                     Tensor gt_best_box, int64_t num_gts, double threshold,
                     double gt_threshold, bool assign_all) {
    AcceptRank(call, "overlaps", overlaps, 2);
    AcceptRange(call, "num_gts", num_gts, 0);
    const auto read = [&](const char* name, Tensor vector, DtypeSet dtypes,
                          int dim) {
      AcceptDtypes(call, name, vector, dtypes);
      AcceptShape(call, name, vector, {overlaps.size(dim)});
      return AsDoubles(call, vector);
    };
    constexpr DtypeSet kIndices = kIntegers & ~(1 << kCardlessI64);
    const Tensor assigned = read("self", self, kCoordinates, 1);
    const int64_t truths = std::min(num_gts, overlaps.size(0));
    using Doubles = View<const double>;
    Launch(
        call,
        [=](Run run, View<double> assigned, Doubles overlaps, Doubles flags,
            Doubles best, Doubles best_truth, Doubles gt_best,
            Doubles gt_best_box) {
          run.ForEach(assigned.numel(), truths + 1, [&](int64_t box) {
            if (flags.data()[box] == 0) return;
            double& number = assigned.data()[box];
            if (best.data()[box] > threshold)
              number = best_truth.data()[box] + 1;
            for (int64_t gt = 0; gt < truths; ++gt) {
              const bool is_best =
                  assign_all
                      ? overlaps.row(gt)[box] == gt_best.data()[gt]
                      : gt_best_box.data()[gt] == static_cast<double>(box);
              if (is_best && gt_best.data()[gt] > gt_threshold)
                number = static_cast<double>(gt + 1);
            }
          });
        },
        Updates(assigned), Reads(AsDoubles(call, overlaps)),
        Reads(read("box_responsible_flags", flags, 1 << kCardlessU8, 1)),
        Reads(read("max_overlaps", best, kCoordinates, 1)),
        Reads(read("argmax_overlaps", best_truth, kIndices, 1)),
        Reads(read("gt_max_overlaps", gt_best, kCoordinates, 0)),
        Reads(read("gt_argmax_overlaps", gt_best_box, kIndices, 0)));
    return call.Cast(assigned, self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(AnchorResponseFlags, GridAssignPositive);

}  // namespace cardless
