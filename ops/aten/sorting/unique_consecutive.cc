#include <array>
#include <cstdint>
#include <optional>

#include "core/plugin/export.h"
#include "ops/aten/sorting/unique.h"

namespace cardless {
namespace {

struct UniqueDimConsecutive {
  static constexpr auto kOp = "aten::unique_dim_consecutive";
  // As on the CPU, this operator always returns all three results.
  static std::array<Tensor, 3> Plan(Call call, Tensor self, int64_t dim,
                                    bool /*return_inverse*/,
                                    bool /*return_counts*/) {
    return UniqueSlices<Grouping::kConsecutive>(call, self, dim);
  }
};

struct UniqueConsecutive {
  static constexpr auto kOp = "aten::unique_consecutive";
  static std::array<Tensor, 3> Plan(Call call, Tensor self, bool return_inverse,
                                    bool return_counts,
                                    std::optional<int64_t> dim) {
    if (dim && (*dim != 0 || self.rank() != 1))
      return UniqueSlices<Grouping::kConsecutive>(call, self, *dim);
    return UniqueElements<Grouping::kConsecutive>(call, self, return_inverse,
                                                  return_counts);
  }
};

}  // namespace

CARDLESS_EXPORT(UniqueDimConsecutive, UniqueConsecutive);

}  // namespace cardless
