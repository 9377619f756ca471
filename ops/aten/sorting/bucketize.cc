#include "core/plugin/export.h"
#include "core/plugin/invoke.h"

namespace cardless {
namespace {

struct Bucketize {
  static constexpr auto kOp = "aten::bucketize.Tensor aten::bucketize.Scalar";
  static Tensor Plan(Call call, Value self, Tensor boundaries, bool out_int32,
                     bool right) {
    call.Check(boundaries.rank() == 1,
               "boundaries tensor must be 1 dimension, but got dim(",
               boundaries.rank(), ")");
    return Invoke(call, "aten::searchsorted.Tensor", boundaries, self,
                  out_int32, right);
  }
};

}  // namespace

CARDLESS_EXPORT(Bucketize);

}  // namespace cardless
