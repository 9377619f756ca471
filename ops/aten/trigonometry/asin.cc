#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Asin : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::asin";
  static auto Apply(auto x) { return Library<kCardlessAsin>(x); }
};

}  // namespace

CARDLESS_EXPORT(Asin);

}  // namespace cardless
