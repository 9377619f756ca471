// As on the CPU, these operators sort their results even if `sorted` is false.

#include "ops/aten/sorting/unique.h"

#include <array>
#include <cstdint>

#include "core/plugin/export.h"

namespace cardless {
namespace {

struct UniqueWithCounts {
  static constexpr auto kOp = "aten::_unique2";
  static std::array<Tensor, 3> Plan(Call call, Tensor self, bool /*sorted*/,
                                    bool return_inverse, bool return_counts) {
    return UniqueElements<Grouping::kSorted>(call, self, return_inverse,
                                             return_counts);
  }
};

struct Unique {
  static constexpr auto kOp = "aten::_unique";
  static std::array<Tensor, 2> Plan(Call call, Tensor self, bool sorted,
                                    bool return_inverse) {
    const auto results = UniqueWithCounts::Plan(
        call, self, sorted, return_inverse, /*return_counts=*/false);
    return {results[0], results[1]};
  }
};

struct UniqueDim {
  static constexpr auto kOp = "aten::unique_dim";
  // As on the CPU, this operator always returns all three results.
  static std::array<Tensor, 3> Plan(Call call, Tensor self, int64_t dim,
                                    bool /*sorted*/, bool /*return_inverse*/,
                                    bool /*return_counts*/) {
    return UniqueSlices<Grouping::kSorted>(call, self, dim);
  }
};

}  // namespace

CARDLESS_EXPORT(UniqueWithCounts, Unique, UniqueDim);

}  // namespace cardless
