#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/detection/boxes.h"
#include "ops/lib/detection/suppression.h"

namespace cardless {
namespace {

struct Nms {
  static constexpr auto kOp = "torchvision::nms";
  static constexpr auto kSignature =
      "extern (Tensor dets, Tensor scores, float iou_threshold) -> Tensor";

  static Tensor Plan(Call call, Tensor dets, Tensor scores, double threshold) {
    AcceptBoxes(call, "dets", dets, 4);
    AcceptDtypeOf(call, "scores", scores, "dets", dets);
    AcceptShape(call, "scores", scores, {dets.size(0)});
    const int64_t boxes = dets.size(0);
    if (boxes == 0) return call.Result(0, kCardlessI64, {0});
    const Tensor indices = call.Temporary(kCardlessI64, {boxes});
    const Tensor count = call.Temporary(kCardlessI64, {});
    const Dtype type = LaneType(dets.dtype());
    call.Dispatch<kWideFloats>(type, [&]<typename T>() {
      Launch(
          call,
          [=](Run run, View<int64_t> indices, View<int64_t> count,
              View<const T> dets, View<const T> scores) {
            auto* list = run.Scratch<Candidate<T>>(boxes);
            for (int64_t i = 0; i < boxes; ++i)
              list[i] = {dets.data() + 4 * i, scores.data()[i], i};
            std::sort(list, list + boxes);
            const Suppression<T> suppression(run, boxes, Corners::kLowFirst,
                                             threshold);
            *count.data() = suppression.Apply(list, list + boxes, boxes) - list;
            for (int64_t i = 0; i < boxes; ++i)
              indices.data()[i] = list[i].index;
          },
          Writes(indices), Writes(count), Reads(Packed(call, dets, type)),
          Reads(Packed(call, scores, type)));
    });
    const int64_t kept = call.ReadCount(count, boxes);
    return call.Copy(call.Result(0, kCardlessI64, {kept}),
                     indices.Narrow(0, 0, kept));
  }
};

}  // namespace

CARDLESS_EXPORT(Nms);

}  // namespace cardless
