#include "ops/aten/matmul/scaled_product.h"

namespace cardless {
namespace {

struct Baddbmm : ScaledProduct<3> {
  static constexpr auto kOp = "aten::baddbmm";
};

struct BaddbmmInDtype : ScaledProductInDtype<3> {
  static constexpr auto kOp = "aten::baddbmm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Baddbmm, BaddbmmInDtype);

}  // namespace cardless
