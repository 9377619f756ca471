// Generalized, distance and complete IoU, and their gradients. Each box is a
// column of a [4, n] tensor: (x1, y1, x2, y2), or with `trans` (centre x,
// centre y, width, height).

#include <algorithm>
#include <array>
#include <cstdint>
#include <numbers>

#include "core/plugin/kernel.h"
#include "core/plugin/simd/memory.h"
#include "ops/ascend/detection/dual.h"
#include "ops/lib/detection/boxes.h"

namespace cardless {
namespace {

enum class Penalty : uint8_t { kHull, kDistance, kDistanceAndAspect };

// Holds the four coordinates of a box, followed by those of its ground truth.
using BoxPair = std::array<Dual, 8>;

constexpr int kBoxesAtOnce = kLanesFor<double>;

// Calls `body(row, first, count)` for runs of up to kBoxesAtOnce columns.
void ForEachRun(Run run, int64_t rows, int64_t columns, int64_t cost,
                auto body) {
  const int64_t runs = (columns + kBoxesAtOnce - 1) / kBoxesAtOnce;
  run.ForEach(rows * runs, cost, [&](int64_t i) {
    const int64_t first = i % runs * kBoxesAtOnce;
    body(i / runs, first,
         static_cast<int>(std::min<int64_t>(kBoxesAtOnce, columns - first)));
  });
}

// Loads `count` boxes from `first` on, and the ground truths in the same
// columns.
BoxPair PairsOf(View<const double> boxes, View<const double> truths,
                int64_t first, int count) {
  BoxPair pair;
  for (int k = 0; k < 4; ++k) {
    pair[k].value = LoadLanes(&boxes.row(k)[first], count);
    pair[4 + k].value = LoadLanes(&truths.row(k)[first], count);
  }
  return pair;
}

// The lengths that describe a pair of boxes along one axis.
struct Extents {
  Extents(const BoxPair& pair, int axis, bool trans) {
    const auto ends = [&](Dual first, Dual second) {
      return trans ? std::array{first - second / 2, first + second / 2}
                   : std::array{first, second};
    };
    const auto [low, high] = ends(pair[axis], pair[axis + 2]);
    const auto [gt_low, gt_high] = ends(pair[axis + 4], pair[axis + 6]);
    own = high - low;
    truth = gt_high - gt_low;
    shared = Larger(Smaller(high, gt_high) - Larger(low, gt_low), 0);
    hull = Larger(high, gt_high) - Smaller(low, gt_low);
    apart = (low + high - gt_low - gt_high) / 2;
  }

  Dual own, truth, shared, hull, apart;
};

struct Similarity {
  static constexpr double kTiny = 1e-9;

  // Returns the score and, for complete IoU, the angle between the boxes'
  // diagonals.
  std::array<Dual, 2> Of(const BoxPair& pair) const {
    const Extents x(pair, 0, trans);
    const Extents y(pair, 1, trans);
    const Dual shared = x.shared * y.shared;
    const Dual either = x.own * y.own + x.truth * y.truth - shared + kTiny;
    const Dual iou = shared / (mode == 1 ? x.truth * y.truth + kTiny : either);
    if (penalty == Penalty::kHull)
      return {iou - 1 + either / (x.hull * y.hull + kTiny)};
    const Dual diou = iou - (x.apart * x.apart + y.apart * y.apart) /
                                (x.hull * x.hull + y.hull * y.hull + kTiny);
    if (penalty == Penalty::kDistance) return {diou};
    const Dual angle =
        Atan(x.truth / (y.truth + kTiny)) - Atan(x.own / (y.own + kTiny));
    const Dual aspect =
        angle * angle * (4 / std::numbers::pi / std::numbers::pi);
    // The gradient treats this weight as a constant.
    const Dual weight = {aspect.value / (1 + kTiny - iou.value + aspect.value),
                         Dual::Vector()};
    return {diou - weight * aspect, angle};
  }

  // Checks the arguments, and returns the dtype of the results.
  Dtype Accept(Call call, Layout boxes, Layout truths) const {
    AcceptRange(call, "mode", mode, 0, 1);
    const auto accept = [&](const char* name, Layout tensor, Layout like) {
      AcceptDtypes(call, name, tensor, kFloats);
      AcceptRank(call, name, tensor, 2);
      AcceptShape(call, name, tensor, {4, like.size(1)});
    };
    accept("self", boxes, boxes);
    accept("gtboxes", truths, is_cross ? truths : boxes);
    return truths.dtype() == kCardlessF16 ? kCardlessF16 : boxes.dtype();
  }

  // Returns the scores and the angles. With `is_cross` they have one row per
  // ground truth, and otherwise a single row.
  std::array<Tensor, 2> Scores(Call call, Tensor boxes, Tensor truths) const {
    const Dtype dtype = Accept(call, boxes, truths);
    const Shape sizes = {is_cross ? truths.size(1) : 1, boxes.size(1)};
    const Tensor scores = call.Temporary(kCardlessF64, sizes);
    const Tensor angles = call.Temporary(kCardlessF64, sizes);
    Launch(
        call,
        [*this](Run run, View<double> scores, View<double> angles,
                View<const double> boxes, View<const double> truths) {
          ForEachRun(run, scores.size(0), scores.size(1), 128,
                     [&](int64_t row, int64_t first, int count) {
                       BoxPair pair = PairsOf(boxes, is_cross ? boxes : truths,
                                              first, count);
                       for (int k = 0; is_cross && k < 4; ++k)
                         pair[4 + k] = truths.row(k)[row];
                       const auto [score, angle] = Of(pair);
                       StoreLanes(&scores.row(row)[first], score.value, count);
                       StoreLanes(&angles.row(row)[first], angle.value, count);
                     });
        },
        Writes(scores), Writes(angles), Reads(AsDoubles(call, boxes)),
        Reads(AsDoubles(call, truths)));
    return {call.Cast(scores, dtype), call.Cast(angles, LaneType(dtype))};
  }

  std::array<Tensor, 2> Gradients(Call call, Tensor grad, Tensor boxes,
                                  Tensor truths) const {
    NotImplementedIf(call, is_cross, "the gradient for `is_cross`");
    const Dtype dtype = Accept(call, boxes, truths);
    const Tensor both = call.Temporary(kCardlessF64, {8, boxes.size(1)});
    Launch(
        call,
        [*this](Run run, View<double> both, View<const double> grad,
                View<const double> boxes, View<const double> truths) {
          ForEachRun(run, 1, grad.numel(), 1024,
                     [&](int64_t, int64_t first, int count) {
                       for (int k = 0; k < 8; ++k) {
                         BoxPair pair = PairsOf(boxes, truths, first, count);
                         pair[k].slope = LoadLanes(grad.data() + first, count);
                         StoreLanes(&both.row(k)[first], Of(pair)[0].slope,
                                    count);
                       }
                     });
        },
        Writes(both),
        Reads(AsDoubles(call, call.Reshape(grad, {boxes.size(1)}))),
        Reads(AsDoubles(call, boxes)), Reads(AsDoubles(call, truths)));
    return {
        call.Copy(call.Result(0, dtype, boxes.sizes()), both.Narrow(0, 0, 4)),
        call.Copy(call.Result(1, dtype, boxes.sizes()), both.Narrow(0, 4, 4))};
  }

  Penalty penalty;
  bool trans;
  bool is_cross;
  int64_t mode;
};

struct Diou {
  static constexpr auto kOp = "npu::npu_diou";
  static constexpr auto kSignature =
      "(Tensor self, Tensor gtboxes, bool trans=False, bool is_cross=False, "
      "int mode=0) -> Tensor";
  static constexpr auto kBackward =
      "self, gtboxes: npu_diou_backward(grad, self, gtboxes, trans, is_cross, "
      "mode)";
  static constexpr auto kSizes =
      "[gtboxes.size(1) if is_cross else 1, self.size(1)]";
  static Tensor Plan(Call call, Tensor boxes, Tensor truths, bool trans,
                     bool is_cross, int64_t mode) {
    return Similarity{Penalty::kDistance, trans, is_cross, mode}.Scores(
        call, boxes, truths)[0];
  }
};

// Unlike the other two, this operator returns a column.
struct Giou {
  static constexpr auto kOp = "npu::npu_giou";
  static constexpr auto kSignature = Diou::kSignature;
  static constexpr auto kBackward =
      "self, gtboxes: npu_giou_backward(grad, self, gtboxes, trans, is_cross, "
      "mode)";
  static constexpr auto kSizes = "[self.size(1), 1]";
  static Tensor Plan(Call call, Tensor boxes, Tensor truths, bool trans,
                     bool is_cross, int64_t mode) {
    const Similarity giou = {Penalty::kHull, trans, is_cross, mode};
    NotImplementedIf(call, is_cross, "`is_cross`");
    const Tensor row = giou.Scores(call, boxes, truths)[0];
    return call.Copy(call.Result(0, row.dtype(), {row.size(1), 1}),
                     row.Arrange({1, 0}));
  }
};

template <Penalty kPenalty>
struct SimilarityBackward {
  static constexpr auto kOp = kPenalty == Penalty::kHull
                                  ? "npu::npu_giou_backward"
                                  : "npu::npu_diou_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor bboxes, Tensor gtboxes, bool trans=False, "
      "bool is_cross=False, int mode=0) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "bboxes";
  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor bboxes,
                                    Tensor gtboxes, bool trans, bool is_cross,
                                    int64_t mode) {
    return Similarity{kPenalty, trans, is_cross, mode}.Gradients(
        call, grad, bboxes, gtboxes);
  }
};

// `atan_sub_flag` makes the card save the angles for the backward pass. It has
// no effect here, where that pass recomputes them.
struct CiouAndAngles {
  static constexpr auto kOp = "npu::_npu_ciou";
  static constexpr auto kSignature =
      "(Tensor self, Tensor gtboxes, bool trans=False, bool is_cross=True, "
      "int mode=0, bool atan_sub_flag=False) -> (Tensor, Tensor)";
  static constexpr auto kBackward =
      "self, gtboxes: npu_ciou_backward(grad, self, gtboxes, None, trans, "
      "is_cross, mode)";
  static constexpr auto kSizes = Diou::kSizes;
  static std::array<Tensor, 2> Plan(Call call, Tensor boxes, Tensor truths,
                                    bool trans, bool is_cross, int64_t mode,
                                    bool /*atan_sub_flag*/) {
    return Similarity{Penalty::kDistanceAndAspect, trans, is_cross, mode}
        .Scores(call, boxes, truths);
  }
};

struct Ciou : CiouAndAngles {
  static constexpr auto kOp = "npu::npu_ciou";
  static constexpr auto kSignature =
      "(Tensor self, Tensor gtboxes, bool trans=False, bool is_cross=True, "
      "int mode=0, bool atan_sub_flag=False) -> Tensor";
  static Tensor Plan(Call call, Tensor boxes, Tensor truths, bool trans,
                     bool is_cross, int64_t mode, bool atan_sub_flag) {
    return CiouAndAngles::Plan(call, boxes, truths, trans, is_cross, mode,
                               atan_sub_flag)[0];
  }
};

struct CiouBackward {
  static constexpr auto kOp = "npu::npu_ciou_backward";
  static constexpr auto kSignature =
      "(Tensor grad, Tensor bboxes, Tensor gtboxes, Tensor? atan_sub, "
      "bool trans=False, bool is_cross=True, int mode=0) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "bboxes";
  static std::array<Tensor, 2> Plan(Call call, Tensor grad, Tensor bboxes,
                                    Tensor gtboxes, Tensor /*atan_sub*/,
                                    bool trans, bool is_cross, int64_t mode) {
    return Similarity{Penalty::kDistanceAndAspect, trans, is_cross, mode}
        .Gradients(call, grad, bboxes, gtboxes);
  }
};

}  // namespace

CARDLESS_EXPORT(Diou, Giou, SimilarityBackward<Penalty::kHull>,
                SimilarityBackward<Penalty::kDistance>, CiouAndAngles, Ciou,
                CiouBackward);

}  // namespace cardless
