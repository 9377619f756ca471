// Assigns YOLO's anchors to ground-truth boxes.

#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/detection/boxes.h"

namespace cardless {
namespace {

// Flags the anchors of each cell that contains the centre of a box.
// `featmap_size` is (height, width), but `stride` is (width, height).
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
    // These bounds keep the size of the result from overflowing.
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

// Each flagged box is assigned the 1-based number of the ground truth that it
// overlaps most, if that overlap exceeds `pos_iou_thr`. Then each ground truth
// claims the flagged boxes that overlap it most.
struct GridAssignPositive {
  static constexpr auto kOp = "npu::npu_grid_assign_positive";
  static constexpr auto kSignature =
      "(Tensor self, Tensor overlaps, Tensor box_responsible_flags, "
      "Tensor max_overlaps, Tensor argmax_overlaps, Tensor gt_max_overlaps, "
      "Tensor gt_argmax_overlaps, int num_gts, float pos_iou_thr, "
      "float min_pos_iou, bool gt_max_assign_all) -> Tensor";
  static constexpr auto kSizes = "self";

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Tensor, overlaps);
    CARDLESS_ARGUMENT(Tensor, box_responsible_flags);
    CARDLESS_ARGUMENT(Tensor, max_overlaps);
    CARDLESS_ARGUMENT(Tensor, argmax_overlaps);
    CARDLESS_ARGUMENT(Tensor, gt_max_overlaps);
    CARDLESS_ARGUMENT(Tensor, gt_argmax_overlaps);
    CARDLESS_ARGUMENT(int64_t, num_gts);
    CARDLESS_ARGUMENT(double, pos_iou_thr);
    CARDLESS_ARGUMENT(double, min_pos_iou);
    CARDLESS_ARGUMENT(bool, gt_max_assign_all);
  };

  static Tensor Plan(Call call, const Arguments& in) {
    AcceptRank(call, "overlaps", in.overlaps, 2);
    AcceptRange(call, "num_gts", in.num_gts, 0);
    const auto read = [&](const char* name, Tensor vector, DtypeSet dtypes,
                          int dim) {
      AcceptDtypes(call, name, vector, dtypes);
      AcceptShape(call, name, vector, {in.overlaps.size(dim)});
      return AsDoubles(call, vector);
    };
    const Tensor assigned = read("self", in.self, kFloats, 1);
    const int64_t truths = std::min(in.num_gts, in.overlaps.size(0));
    using Doubles = View<const double>;
    Launch(
        call,
        [truths, threshold = in.pos_iou_thr, gt_threshold = in.min_pos_iou,
         assign_all = in.gt_max_assign_all](
            Run run, View<double> assigned, Doubles overlaps, Doubles flags,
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
        Updates(assigned), Reads(AsDoubles(call, in.overlaps)),
        Reads(read("box_responsible_flags", in.box_responsible_flags,
                   kBools | kIntegers, 1)),
        Reads(read("max_overlaps", in.max_overlaps, kFloats, 1)),
        Reads(read("argmax_overlaps", in.argmax_overlaps, kIntegers, 1)),
        Reads(read("gt_max_overlaps", in.gt_max_overlaps, kFloats, 0)),
        Reads(read("gt_argmax_overlaps", in.gt_argmax_overlaps, kIntegers, 0)));
    return call.Cast(assigned, in.self.dtype());
  }
};

}  // namespace

CARDLESS_EXPORT(AnchorResponseFlags, GridAssignPositive);

}  // namespace cardless
