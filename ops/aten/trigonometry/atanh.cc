#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Atanh : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::atanh";
  static auto Apply(auto x) { return Library<kCardlessAtanh>(x); }
};

}  // namespace

CARDLESS_EXPORT(Atanh);

}  // namespace cardless
