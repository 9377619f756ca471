#include <cstdint>
#include <optional>

#include "ops/aten/reduction/plans.h"

namespace cardless {
namespace {

struct Multiplication : Reduction<kAnyDtype> {
  template <typename V>
  static V Init() {
    return 1;
  }
  static auto Combine(auto a, auto b) { return a * b; }
};

struct ProdOfAll {
  static constexpr auto kOp = "aten::prod";
  static Tensor Plan(Call call, Tensor self, std::optional<Dtype> dtype) {
    return Accumulation<Multiplication>::Plan(call, self, {}, false, dtype);
  }
};

struct ProdAlongDim {
  static constexpr auto kOp = "aten::prod.dim_int";
  static Tensor Plan(Call call, Tensor self, int64_t dim, bool keepdim,
                     std::optional<Dtype> dtype) {
    return Accumulation<Multiplication>::Plan(call, self, {dim}, keepdim,
                                              dtype);
  }
};

}  // namespace

CARDLESS_EXPORT(ProdOfAll, ProdAlongDim);

}  // namespace cardless
