#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct LogNdtr : Pointwise<1, Promote::kFloat> {
  static constexpr auto kOp = "aten::special_log_ndtr";
  static auto Apply(auto x) { return Library<kCardlessLogNdtr>(x); }
};

}  // namespace

CARDLESS_EXPORT(LogNdtr);

}  // namespace cardless
