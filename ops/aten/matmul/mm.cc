#include "ops/aten/matmul/matmul.h"

namespace cardless {
namespace {

struct Mm : Matmul<2> {
  static constexpr auto kOp = "aten::mm";
};

struct MmInDtype : MatmulInDtype<2> {
  static constexpr auto kOp = "aten::mm.dtype";
};

}  // namespace

CARDLESS_EXPORT(Mm, MmInDtype);

}  // namespace cardless
