#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/embedding/bags.h"
#include "ops/aten/embedding/rows.h"
#include "ops/lib/indexing/axis.h"

namespace cardless {
namespace {

template <typename T>
LaneOf<T> DotOfRows(const T* a, const T* b, int64_t width) {
  // Independent partial sums let the compiler vectorize the loop.
  constexpr int kWays = 16;
  LaneOf<T> sums[kWays] = {};
  int64_t i = 0;
  for (; i + kWays <= width; i += kWays) {
    for (int way = 0; way < kWays; ++way) sums[way] += a[i + way] * b[i + way];
  }
  LaneOf<T> total = 0;
  for (; i < width; ++i) total += a[i] * b[i];
  for (const LaneOf<T> sum : sums) total += sum;
  return total;
}

struct SampleWeightsBackward {
  static constexpr auto kOp =
      "aten::_embedding_bag_per_sample_weights_backward";
  static Tensor Plan(Call call, Tensor grad, Tensor weight, Tensor indices,
                     Tensor offsets, Tensor offset2bag, int64_t mode,
                     int64_t padding_idx) {
    CheckTable(call, weight);
    CheckBagMode(call, mode, /*is_weighted=*/true);
    call.CheckSameDtype(grad, weight);
    call.Check(grad.rank() == 2 && grad.size(1) == weight.size(1),
               "a gradient of shape ", grad.sizes(),
               " does not fit a weight of shape ", weight.sizes());
    const Tensor ids = FlatIds(call, indices);
    const Tensor bags = BagOfEach(call, offset2bag, offsets, ids);
    const Tensor result = call.Result(0, grad.dtype(), ids.sizes());
    grad = DenseRows(call, grad);
    weight = DenseRows(call, weight);
    call.Dispatch<kFloats>(grad.dtype(), [&]<typename T>() {
      const auto kernel = [padding_idx](
                              Run run, View<const T> grad, View<const T> table,
                              View<const int64_t> ids, View<const int64_t> bags,
                              View<T> result) {
        const Axis grad_rows = Axis::Of(grad, 0, {});
        const Axis table_rows = Axis::Of(table, 0, kBagIndices);
        run.ForEach(ids.size(0), table.size(1), [&](int64_t i) {
          int64_t id = ids.data()[i];
          int64_t bag = bags.data()[i];
          const bool counts = id != padding_idx &&
                              table_rows.Resolve(run, id) &&
                              grad_rows.Resolve(run, bag);
          result.data()[i] = counts
                                 ? DotOfRows(grad.Slice(bag, 1),
                                             table.Slice(id, 1), table.size(1))
                                 : 0;
        });
      };
      Launch(call, kernel, Reads(grad), Reads(weight), Reads(ids), Reads(bags),
             Writes(result));
    });
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(SampleWeightsBackward);

}  // namespace cardless
