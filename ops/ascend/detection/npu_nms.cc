// Non-maximum suppression. The results have fixed shapes, and are padded with
// zeros.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/detection/boxes.h"
#include "ops/lib/detection/suppression.h"

namespace cardless {
namespace {

using Entry = Candidate<double>;

Suppression<double> SuppressionOf(Run run, int64_t capacity, double threshold) {
  return {run, capacity, Corners::kInAnyOrder, threshold};
}

// Fills `list` with each `candidate(i)`, for i below `count`, whose score
// exceeds `least`. Sorts and suppresses them, and returns the end of those that
// are kept.
Entry* KeepBest(Entry* list, int64_t count, auto candidate, double least,
                const Suppression<double>& suppression, int64_t most) {
  Entry* end = list;
  for (int64_t i = 0; i < count; ++i) {
    *end = candidate(i);
    if (end->score > least) ++end;
  }
  std::sort(list, end);
  return suppression.Apply(list, end, most);
}

// The indices are padded whatever `pad_to_max_output_size` says.
struct NmsV4 {
  static constexpr auto kOp = "npu::npu_nms_v4";
  static constexpr auto kSignature =
      "(Tensor self, Tensor scores, Scalar max_output_size, "
      "Tensor iou_threshold, Tensor scores_threshold, "
      "bool pad_to_max_output_size=False) -> (Tensor, Tensor)";
  static constexpr auto kSizes = "[max_output_size], []";

  static std::array<Tensor, 2> Plan(Call call, Tensor self, Tensor scores,
                                    int64_t most, Tensor threshold,
                                    Tensor least, bool /*pad*/) {
    AcceptBoxes(call, "self", self);
    AcceptDtypes(call, "scores", scores, kFloats);
    AcceptShape(call, "scores", scores, {self.size(0)});
    AcceptRange(call, "max_output_size", most, 0, INT32_MAX);
    AcceptRank(call, "iou_threshold", threshold, 0);
    AcceptRank(call, "scores_threshold", least, 0);
    const Tensor indices = call.Result(0, kCardlessI32, {most});
    const Tensor count = call.Result(1, kCardlessI32, {});
    Launch(
        call,
        [most](Run run, View<int32_t> indices, View<int32_t> count,
               View<const double> boxes, View<const double> scores,
               View<const double> threshold, View<const double> least) {
          auto* list = run.Scratch<Entry>(scores.numel());
          const auto candidate = [&](int64_t i) {
            return Entry{boxes.data() + 4 * i, scores.data()[i], i};
          };
          const int64_t kept =
              KeepBest(list, scores.numel(), candidate, *least.data(),
                       SuppressionOf(run, scores.numel(), *threshold.data()),
                       most) -
              list;
          for (int64_t i = 0; i < most; ++i)
            indices.data()[i] =
                i < kept ? static_cast<int32_t>(list[i].index) : 0;
          *count.data() = static_cast<int32_t>(kept);
        },
        Writes(indices), Writes(count), Reads(AsDoubles(call, self)),
        Reads(AsDoubles(call, scores)), Reads(AsDoubles(call, threshold)),
        Reads(AsDoubles(call, least)));
    return {indices, count};
  }
};

// Each row starts with a box and its score, and the rows are assumed to be
// sorted by score. Returns those five columns, the row indices, and a mask of
// the rows that are kept.
struct NmsWithMask {
  static constexpr auto kOp = "npu::npu_nms_with_mask";
  static constexpr auto kSignature =
      "(Tensor input, Scalar iou_threshold) -> (Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "[input.size(0), 5], [input.size(0)], [input.size(0)]";

  static std::array<Tensor, 3> Plan(Call call, Tensor input, double threshold) {
    AcceptRank(call, "input", input, 2);
    AcceptBoxes(call, "input", input, std::max<int64_t>(input.size(1), 5));
    const int64_t count = input.size(0);
    const Tensor indices = call.Result(1, kCardlessI32, {count});
    const Tensor mask = call.Result(2, kCardlessU8, {count});
    Launch(
        call,
        [count, threshold](Run run, View<int32_t> indices, View<uint8_t> mask,
                           View<const double> boxes) {
          auto* list = run.Scratch<Entry>(count);
          for (int64_t i = 0; i < count; ++i) {
            list[i] = {boxes.row(i).data, 0, i};
            indices.data()[i] = static_cast<int32_t>(i);
            mask.data()[i] = 0;
          }
          std::for_each(list,
                        SuppressionOf(run, count, threshold)
                            .Apply(list, list + count, count),
                        [&](Entry kept) { mask.data()[kept.index] = 1; });
        },
        Writes(indices), Writes(mask), Reads(AsDoubles(call, input)));
    return {input.Narrow(1, 0, 5), indices, mask};
  }
};

// Suppresses within each class, and then keeps the best boxes of each image
// across all classes.
struct BatchNms {
  static constexpr auto kOp = "npu::npu_batch_nms";
  static constexpr auto kSignature =
      "(Tensor self, Tensor scores, float score_threshold, "
      "float iou_threshold, int max_size_per_class, int max_total_size, "
      "bool change_coordinate_frame=False, bool transpose_box=False) -> "
      "(Tensor, Tensor, Tensor, Tensor)";
  static constexpr auto kSizes =
      "table = [self.size(0), max_total_size]\n"
      "[*table, 4], table, table, table[:1]";
  static constexpr int kColumns = 6;  // A row holds a box, score and class.

  struct Arguments : NamedArguments {
    CARDLESS_ARGUMENT(Tensor, self);
    CARDLESS_ARGUMENT(Tensor, scores);
    CARDLESS_ARGUMENT(double, score_threshold);
    CARDLESS_ARGUMENT(double, iou_threshold);
    CARDLESS_ARGUMENT(int64_t, max_size_per_class);
    CARDLESS_ARGUMENT(int64_t, max_total_size);
    CARDLESS_ARGUMENT(bool, change_coordinate_frame);
    CARDLESS_ARGUMENT(bool, transpose_box);
  };

  static std::array<Tensor, 4> Plan(Call call, const Arguments& in) {
    const double least = in.score_threshold;
    const double threshold = in.iou_threshold;
    const int64_t per_class = in.max_size_per_class;
    const int64_t most = in.max_total_size;
    NotImplementedIf(call, in.change_coordinate_frame,
                     "`change_coordinate_frame`");
    NotImplementedIf(call, in.transpose_box, "`transpose_box`");
    AcceptDtypes(call, "self", in.self, kFloats);
    AcceptDtypes(call, "scores", in.scores, kFloats);
    AcceptRank(call, "self", in.self, 4);
    AcceptRank(call, "scores", in.scores, 3);
    const int64_t classes = in.scores.size(2);
    const bool shared = in.self.size(2) == 1;
    AcceptShape(call, "self", in.self,
                in.scores.sizes().First(2) + Shape{shared ? 1 : classes, 4});
    AcceptRange(call, "max_size_per_class", per_class, 1);
    AcceptRange(call, "max_total_size", most, 1, INT32_MAX);

    const Tensor table =
        call.Temporary(kCardlessF64, {in.self.size(0), most, kColumns});
    const Tensor counts = call.Result(3, kCardlessI32, {in.self.size(0)});
    Launch(
        call,
        [=](Run run, View<double> table, View<int32_t> counts,
            View<const double> boxes, View<const double> scores) {
          const int64_t cost = scores.size(1) * classes;
          run.ForEach(counts.numel(), cost, [&](int64_t image) {
            auto* list = run.Scratch<Entry>(cost);
            const Suppression suppression =
                SuppressionOf(run, scores.size(1), threshold);
            Entry* end = list;
            for (int64_t label = 0; label < classes; ++label) {
              const auto candidate = [&](int64_t box) {
                const int64_t i = box * classes + label;
                return Entry{boxes.Slice(image, 1) + 4 * (shared ? box : i),
                             scores.Slice(image, 1)[i], i};
              };
              end = KeepBest(end, scores.size(1), candidate, least, suppression,
                             per_class);
            }
            std::sort(list, end);
            const int64_t kept = std::min<int64_t>(end - list, most);
            double* row = table.Slice(image, 1);
            std::fill_n(row, most * kColumns, 0);
            for (int64_t i = 0; i < kept; ++i, row += kColumns) {
              std::copy_n(list[i].box, 4, row);
              row[4] = list[i].score;
              row[5] = static_cast<double>(list[i].index % classes);
            }
            counts.data()[image] = static_cast<int32_t>(kept);
          });
        },
        Writes(table), Writes(counts), Reads(AsDoubles(call, in.self)),
        Reads(AsDoubles(call, in.scores)));
    const auto give = [&](int result, Tensor part) {
      return call.Copy(call.Result(result, in.self.dtype(), part.sizes()),
                       part);
    };
    return {give(0, table.Narrow(2, 0, 4)),
            give(1, table.Narrow(2, 4, 1).Arrange({0, 1})),
            give(2, table.Narrow(2, 5, 1).Arrange({0, 1})), counts};
  }
};

}  // namespace

CARDLESS_EXPORT(NmsV4, NmsWithMask, BatchNms);

}  // namespace cardless
