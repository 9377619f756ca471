#include "ops/aten/matmul/matmul.h"

namespace cardless {
namespace {

struct Bmm : Matmul<3> {
  static constexpr auto kOp = "aten::bmm";
};

struct BmmInDtype : MatmulInDtype<3> {
  static constexpr auto kOp = "aten::bmm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Bmm, BmmInDtype);

}  // namespace cardless
