#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Asinh : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::asinh";
  static auto Apply(auto x) { return Library<kCardlessAsinh>(x); }
};

}  // namespace

CARDLESS_EXPORT(Asinh);

}  // namespace cardless
