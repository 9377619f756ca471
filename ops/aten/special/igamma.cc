#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Igamma : OnFloats<2> {
  static constexpr auto kOp = "aten::igamma";
  static auto Apply(auto a, auto x) { return Library<kCardlessGammainc>(a, x); }
};

}  // namespace

CARDLESS_EXPORT(Igamma);

}  // namespace cardless
