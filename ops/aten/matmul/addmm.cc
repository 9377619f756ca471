#include "ops/aten/matmul/scaled_product.h"

namespace cardless {
namespace {

struct Addmm : ScaledProduct<2> {
  static constexpr auto kOp = "aten::addmm";
};

struct AddmmInDtype : ScaledProductInDtype<2> {
  static constexpr auto kOp = "aten::addmm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Addmm, AddmmInDtype);

}  // namespace cardless
