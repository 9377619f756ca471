// Overlaps, suppression and coding of rotated boxes. A box is five numbers:
// its centre and sizes or two opposite corners, and then an angle in degrees.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "core/plugin/kernel.h"
#include "core/plugin/library.h"
#include "core/plugin/pointwise.h"
#include "ops/lib/common/refusals.h"
#include "ops/lib/detection/boxes.h"
#include "ops/lib/detection/suppression.h"

namespace cardless {
namespace {

constexpr double kDegree = std::numbers::pi / 180;

class RotatedBox {
 public:
  // The angle is multiplied by `turn`, which is 1 or -1.
  RotatedBox(const double* values, bool has_corners, double turn)
      : cos_(std::cos(values[4] * kDegree)),
        sin_(std::sin(values[4] * kDegree) * turn) {
    for (const int axis : {0, 1}) {
      const double a = values[axis];
      const double b = values[axis + 2];
      centre_[axis] = has_corners ? (a + b) / 2 : a;
      half_[axis] = (has_corners ? b - a : b) / 2;
    }
    area_ = 4 * half_[0] * half_[1];
    for (double& half : half_) half = std::abs(half);
    radius_ = std::hypot(half_[0], half_[1]);
  }

  double area() const { return area_; }

  // Clips `other` by each side of this box, in this box's own axes.
  double Overlap(const RotatedBox& other) const {
    const double dx = other.centre_[0] - centre_[0];
    const double dy = other.centre_[1] - centre_[1];
    const double reach = radius_ + other.radius_;
    if (dx * dx + dy * dy >= reach * reach || area_ <= 0 || other.area_ <= 0)
      return 0;
    const double c = cos_ * other.cos_ + sin_ * other.sin_;
    const double s = cos_ * other.sin_ - sin_ * other.cos_;
    Polygon shape;
    for (const Point sign : {Point{1, 1}, {-1, 1}, {-1, -1}, {1, -1}}) {
      const double u = sign[0] * other.half_[0];
      const double v = sign[1] * other.half_[1];
      shape.Add({cos_ * dx + sin_ * dy + c * u - s * v,
                 cos_ * dy - sin_ * dx + s * u + c * v});
    }
    for (const int axis : {0, 1}) {
      for (const double sign : {1, -1})
        shape = shape.Clipped(axis, sign, half_[axis]);
    }
    return shape.Area();
  }

 private:
  using Point = std::array<double, 2>;

  struct Polygon {
    void Add(Point point) { points[count++] = point; }

    // Returns the part in which `sign` times a coordinate is at most `limit`.
    Polygon Clipped(int axis, double sign, double limit) const {
      Polygon part;
      for (int i = 0; i < count; ++i) {
        const Point a = points[i];
        const Point b = points[i + 1 == count ? 0 : i + 1];
        const double a_room = limit - sign * a[axis];
        const double b_room = limit - sign * b[axis];
        if (a_room >= 0) part.Add(a);
        if ((a_room >= 0) == (b_room >= 0)) continue;
        const double t = a_room / (a_room - b_room);
        part.Add({a[0] + t * (b[0] - a[0]), a[1] + t * (b[1] - a[1])});
      }
      return part;
    }

    double Area() const {
      double twice = 0;
      for (int i = 0; i < count; ++i) {
        const Point b = points[i + 1 == count ? 0 : i + 1];
        twice += points[i][0] * b[1] - points[i][1] * b[0];
      }
      return std::abs(twice) / 2;
    }

    // Each of the four cuts adds at most half as many points again, even if
    // rounding has made the polygon concave.
    Point points[20];
    int count = 0;
  };

  double cos_;
  double sin_;
  double centre_[2];
  double half_[2];
  double area_;
  double radius_;
};

enum class OverlapUnit : uint8_t { kUnion, kFirstBox, kNone };

double OverlapIn(OverlapUnit unit, const RotatedBox& a, const RotatedBox& b) {
  const double shared = a.Overlap(b);
  if (shared == 0 || unit == OverlapUnit::kNone) return shared;
  return shared / (unit == OverlapUnit::kUnion ? a.area() + b.area() - shared
                                               : a.area());
}

Tensor AllOverlaps(Call call, Tensor boxes, Tensor queries, bool has_corners,
                   OverlapUnit unit) {
  const auto accept = [&](const char* name, Tensor tensor) {
    AcceptDtypes(call, name, tensor, kFloats);
    AcceptRank(call, name, tensor, 3);
    AcceptShape(call, name, tensor, {boxes.size(0), tensor.size(1), 5});
  };
  accept("self", boxes);
  accept("query_boxes", queries);
  const auto kernel = [=](Run run, View<double> out, View<const double> boxes,
                          View<const double> queries) {
    const int64_t count = queries.size(1);
    auto* const others = run.Scratch<RotatedBox>(queries.rows());
    for (int64_t i = 0; i < queries.rows(); ++i)
      others[i] = {queries.data() + 5 * i, has_corners, 1};
    run.ForEach(boxes.rows(), 16 * count, [&](int64_t i) {
      const RotatedBox box(boxes.data() + 5 * i, has_corners, 1);
      const RotatedBox* const row = others + i / boxes.size(1) * count;
      for (int64_t j = 0; j < count; ++j)
        out.data()[i * count + j] = OverlapIn(unit, box, row[j]);
    });
  };
  const Tensor out = call.Temporary(
      kCardlessF64, {boxes.size(0), boxes.size(1), queries.size(1)});
  Launch(call, kernel, Writes(out), Reads(AsDoubles(call, boxes)),
         Reads(AsDoubles(call, queries)));
  return call.Cast(out, boxes.dtype());
}

struct RotatedOverlaps {
  static constexpr auto kOp = "npu::npu_rotated_overlaps";
  static constexpr auto kSignature =
      "(Tensor self, Tensor query_boxes, bool trans=False) -> Tensor";
  static constexpr auto kSizes = "resized(self, 2, query_boxes.size(1))";

  static Tensor Plan(Call call, Tensor self, Tensor queries, bool trans) {
    return AllOverlaps(call, self, queries, trans, OverlapUnit::kNone);
  }
};

// The vendor's wrapper does not pass the two thresholds to the kernel.
struct RotatedIou {
  static constexpr auto kOp = "npu::npu_rotated_iou";
  static constexpr auto kSignature =
      "(Tensor self, Tensor query_boxes, bool trans=False, int mode=0, "
      "bool is_cross=True, float v_threshold=0.0, float e_threshold=0.0) -> "
      "Tensor";
  static constexpr auto kSizes = RotatedOverlaps::kSizes;

  static Tensor Plan(Call call, Tensor self, Tensor queries, bool trans,
                     int64_t mode, bool is_cross, double /*v_threshold*/,
                     double /*e_threshold*/) {
    AcceptValues(call, "mode", mode, {0, 1});
    NotImplementedIf(call, !is_cross, "`is_cross=False`");
    return AllOverlaps(
        call, self, queries, trans,
        mode == 0 ? OverlapUnit::kUnion : OverlapUnit::kFirstBox);
  }
};

struct RotatedNms {
  static constexpr auto kOp = "npu::npu_nms_rotated";
  static constexpr auto kSignature =
      "(Tensor self, Tensor scores, float iou_threshold, "
      "float scores_threshold=0, int max_output_size=-1, int mode=0) -> "
      "(Tensor, Tensor)";

  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor scores,
                                    double threshold, double least_score,
                                    int64_t most, int64_t mode) {
    AcceptBoxes(call, "self", self, 5);
    const int64_t size = self.size(0);
    AcceptDtypes(call, "scores", scores, kFloats);
    AcceptShape(call, "scores", scores, {size});
    AcceptRange(call, "max_output_size", most, -1);
    AcceptValues(call, "mode", mode, {0, 1});
    const auto kernel = [=](Run run, View<int32_t> indices, View<int64_t> total,
                            View<const double> boxes,
                            View<const double> scores) {
      auto* const order = run.Scratch<Candidate<double>>(size);
      for (int64_t i = 0; i < size; ++i)
        order[i] = {boxes.data() + 5 * i, scores.data()[i], i};
      std::sort(order, order + size);
      auto* const kept = run.Scratch<RotatedBox>(size);
      int64_t count = 0;
      for (int64_t i = 0; i < size && count != most; ++i) {
        if (order[i].score < least_score) break;
        // Boxes that are given by corners turn the other way.
        const RotatedBox box(order[i].box, mode == 1, mode == 1 ? -1 : 1);
        const auto hides = [&](const RotatedBox& better) {
          return OverlapIn(OverlapUnit::kUnion, box, better) > threshold;
        };
        if (std::any_of(kept, kept + count, hides)) continue;
        indices.data()[count] = static_cast<int32_t>(order[i].index);
        kept[count++] = box;
      }
      std::fill(indices.data() + count, indices.data() + size, 0);
      *total.data() = count;
    };
    const Tensor indices = call.Temporary(kCardlessI32, {size});
    const Tensor total = call.Temporary(kCardlessI64, {});
    Launch(call, kernel, Writes(indices), Writes(total),
           Reads(AsDoubles(call, self)), Reads(AsDoubles(call, scores)));
    const int64_t count = call.ReadCount(total, size);
    return {call.Copy(call.Result(0, kCardlessI32, {count}),
                      indices.Narrow(0, 0, count)),
            call.Copy(call.Result(1, kCardlessI32, {1}), total)};
  }
};

// The coders take [batch, 5, boxes], with corners. A size counts as at least 1,
// and an angle is coded by its tangent.
struct EncodeRotatedAxis : OnFloats<6> {
  static auto Apply(auto low, auto high, auto gt_low, auto gt_high,
                    auto shift_weight, auto size_weight) {
    const auto size = Max(high - low, 1);
    const auto gt_size = Max(gt_high - gt_low, 1);
    return std::array{
        shift_weight * (gt_low - low + (gt_size - size) / 2) / size,
        size_weight * Log(gt_size / size)};
  }
};

struct EncodeAngle : OnFloats<3> {
  static auto Apply(auto angle, auto gt_angle, auto weight) {
    return weight * (Library<kCardlessTan>(gt_angle * kDegree) -
                     Library<kCardlessTan>(angle * kDegree));
  }
};

struct DecodeRotatedAxis : OnFloats<6> {
  static auto Apply(auto low, auto high, auto shift, auto growth,
                    auto shift_weight, auto size_weight) {
    const auto size = Max(high - low, 1);
    const auto centre = low + size / 2 + shift / shift_weight * size;
    const auto half = Exp(growth / size_weight) * size / 2;
    return std::array{centre - half, centre + half};
  }
};

struct DecodeAngle : OnFloats<3> {
  static auto Apply(auto angle, auto delta, auto weight) {
    return Library<kCardlessAtan>(Library<kCardlessTan>(angle * kDegree) +
                                  delta / weight) /
           kDegree;
  }
};

template <typename Axis, typename Angle>
Tensor CodeRotated(Call call, Tensor anchors, const char* name, Tensor others,
                   Tensor weight) {
  AcceptDtypes(call, "self", anchors, kFloats);
  AcceptRank(call, "self", anchors, 3);
  AcceptShape(call, "self", anchors, {anchors.size(0), 5, anchors.size(2)});
  AcceptLike(call, name, others, "self", anchors);
  AcceptShape(call, "weight", weight, {5});
  const Tensor weights =
      call.Copy(call.Temporary(LaneType(anchors.dtype()), {1, 5}), weight)
          .Unsqueeze(2);
  const Tensor out = call.Result(0, anchors.dtype(), anchors.sizes());
  for (const int axis : {0, 1}) {
    Map<Axis>(call,
              {Column(anchors, axis), Column(anchors, axis + 2),
               Column(others, axis), Column(others, axis + 2),
               Column(weights, axis), Column(weights, axis + 2)},
              Column(out, axis), Column(out, axis + 2));
  }
  Map<Angle>(call, {Column(anchors, 4), Column(others, 4), Column(weights, 4)},
             Column(out, 4));
  return out;
}

struct RotatedBoxEncode {
  static constexpr auto kOp = "npu::npu_rotated_box_encode";
  static constexpr auto kSignature =
      "(Tensor self, Tensor gt_bboxes, Tensor weight) -> Tensor";
  static constexpr auto kSizes = "self";
  static constexpr auto kHostArguments = "weight";

  static Tensor Plan(Call call, Tensor self, Tensor truths, Tensor weight) {
    return CodeRotated<EncodeRotatedAxis, EncodeAngle>(call, self, "gt_bboxes",
                                                       truths, weight);
  }
};

struct RotatedBoxDecode {
  static constexpr auto kOp = "npu::npu_rotated_box_decode";
  static constexpr auto kSignature =
      "(Tensor self, Tensor deltas, Tensor weight) -> Tensor";
  static constexpr auto kSizes = "self";
  static constexpr auto kHostArguments = "weight";

  static Tensor Plan(Call call, Tensor self, Tensor deltas, Tensor weight) {
    return CodeRotated<DecodeRotatedAxis, DecodeAngle>(call, self, "deltas",
                                                       deltas, weight);
  }
};

}  // namespace

CARDLESS_EXPORT(RotatedOverlaps, RotatedIou, RotatedNms, RotatedBoxEncode,
                RotatedBoxDecode);

}  // namespace cardless
