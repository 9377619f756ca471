#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "core/plugin/kernel.h"

namespace cardless {
namespace {

// Sorts the slices, which are the rows of `slices`, and numbers the distinct
// ones. `firsts` and `counts` get an entry for each of those, and `total` their
// number.
template <typename T>
void GroupSlices(Run run, View<const T> slices, View<int64_t> inverse,
                 View<int64_t> firsts, View<int64_t> counts,
                 View<int64_t> total) {
  const int64_t count = slices.size(0);
  const int64_t length = slices.size(1);
  // NaN sorts last, and equals nothing.
  const auto precedes = [&](int64_t i, int64_t j) {
    const T* a = slices.data() + i * length;
    const T* b = slices.data() + j * length;
    return std::lexicographical_compare(
        a, a + length, b, b + length,
        [](T x, T y) { return x < y || (x == x && y != y); });
  };
  auto* order = run.Scratch<int64_t>(count);
  std::iota(order, order + count, 0);
  std::sort(order, order + count, precedes);

  int64_t groups = 0;
  for (int64_t i = 0; i < count; ++i) {
    const T* slice = slices.data() + order[i] * length;
    if (i == 0 || !std::equal(slice, slice + length,
                              slices.data() + order[i - 1] * length)) {
      firsts.data()[groups] = order[i];
      counts.data()[groups++] = 0;
    }
    inverse.data()[order[i]] = groups - 1;
    ++counts.data()[groups - 1];
  }
  *total.data() = groups;
}

struct UniqueDim {
  static constexpr auto kOp = "aten::unique_dim";
  // As on the CPU, it always sorts and gives all three results.
  static std::array<Tensor, 3> Plan(Call call, Tensor self, int64_t dim,
                                    bool /*sorted*/, bool /*return_inverse*/,
                                    bool /*return_counts*/) {
    if (self.rank() == 0)
      call.Fail(kCardlessIndexError, "Dimension specified as ", dim,
                " but tensor has no dimensions");
    const int axis = call.WrapDim(dim, self.rank());
    const int64_t count = self.size(axis);
    const Shape others = self.sizes().First(axis) + self.sizes().From(axis + 1);
    const int64_t length = others.Product();
    call.Check(length > 0,
               "There are 0 sized dimensions, and they aren't selected, so "
               "unique cannot be applied");
    Shape order = {axis};
    for (int d = 0; d < self.rank(); ++d) {
      if (d != axis) order.push_back(d);
    }
    const Tensor slices =
        call.Flatten(self.Arrange(order)).Strided({count, length}, {length, 1});
    const Tensor inverse = call.Result(1, kCardlessI64, {count});
    const Tensor firsts = call.Temporary(kCardlessI64, {count});
    const Tensor counts = call.Temporary(kCardlessI64, {count});
    const Tensor total = call.Temporary(kCardlessI64, {});

    Tensor unique;
    call.Dispatch<kAnyDtype>(self.dtype(), [&]<typename T>() {
      Launch(
          call, [](Run run, auto... views) { GroupSlices<T>(run, views...); },
          Reads(slices), Writes(inverse), Updates(firsts), Updates(counts),
          Writes(total));
      unique = call.Temporary(self.dtype(),
                              Shape{call.ReadCount(total, count)} + others);
      const auto gather = [length](Run, View<const T> slices,
                                   View<const int64_t> firsts, View<T> unique) {
        for (int64_t i = 0; i < unique.size(0); ++i) {
          std::copy_n(slices.data() + firsts.data()[i] * length, length,
                      unique.data() + i * length);
        }
      };
      Launch(call, gather, Reads(slices),
             Reads(firsts.Narrow(0, 0, unique.size(0))), Writes(unique));
    });

    Shape sizes = self.sizes();
    sizes[axis] = unique.size(0);
    const Tensor result = call.Result(0, self.dtype(), sizes);
    call.Copy(result.Arrange(order), unique);
    return {result, inverse,
            call.Copy(call.Result(2, kCardlessI64, {sizes[axis]}),
                      counts.Narrow(0, 0, sizes[axis]))};
  }
};

}  // namespace

CARDLESS_EXPORT(UniqueDim);

}  // namespace cardless
