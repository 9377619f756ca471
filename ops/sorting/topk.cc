#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "core/plugin/kernel.h"

namespace cardless {
namespace {

template <typename T>
void SelectTop(Run run, bool largest, View<const T> input, View<T> values,
               View<int64_t> indices) {
  const int64_t length = input.size(-1);
  const int64_t k = values.size(-1);
  run.ForRanges(input.rows(), length, [&](int64_t begin, int64_t end) {
    auto* order = run.Scratch<int64_t>(length);
    for (int64_t index = begin; index < end; ++index) {
      const Row<const T> row = input.row(index);
      // NaN is the largest. Of equals, the earlier comes first.
      const auto precedes = [&](int64_t i, int64_t j) {
        const auto a = CastElement<LaneOf<T>>(row[largest ? i : j]);
        const auto b = CastElement<LaneOf<T>>(row[largest ? j : i]);
        if (a == b || (a != a && b != b)) return i < j;
        return a > b || a != a;
      };
      std::iota(order, order + length, 0);
      std::partial_sort(order, order + k, order + length, precedes);
      const Row<T> top_values = values.row(index);
      const Row<int64_t> top_indices = indices.row(index);
      for (int64_t i = 0; i < k; ++i) {
        top_values[i] = row[order[i]];
        top_indices[i] = order[i];
      }
    }
  });
}

struct Topk {
  static constexpr auto kOp = "aten::topk";
  // Unsorted means in any order, and sorted is one.
  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t k,
                                    int64_t dim, bool largest,
                                    bool /*sorted*/) {
    const int axis = call.WrapDim(dim, self.rank());
    const Tensor rows = self.MoveLast(axis);
    call.Check(k >= 0 && k <= rows.size(-1),
               "selected index k out of range: ", k, " of ", rows.size(-1));
    Shape sizes = self.sizes();
    if (self.rank() > 0) sizes[axis] = k;
    const Tensor values = call.Result(0, self.dtype(), sizes);
    const Tensor indices = call.Result(1, kCardlessI64, sizes);
    call.Dispatch<kNumbers>(self.dtype(), [&]<typename T>() {
      Launch(
          call,
          [largest](Run run, auto... views) {
            SelectTop<T>(run, largest, views...);
          },
          Reads(rows), Writes(values.MoveLast(axis)),
          Writes(indices.MoveLast(axis)));
    });
    return {values, indices};
  }
};

}  // namespace

CARDLESS_EXPORT(Topk);

}  // namespace cardless
