#include <cstdint>

#include "core/plugin/invoke.h"

namespace cardless {
namespace {

// PyTorch has a composite for every variant but this `out=` one.
struct Mvlgamma {
  static constexpr auto kOp = "aten::mvlgamma.out";
  static Tensor Plan(Call call, Tensor self, int64_t p) {
    return Invoke(call, "aten::mvlgamma", self, p);
  }
};

}  // namespace

CARDLESS_EXPORT(Mvlgamma);

}  // namespace cardless
