#include "core/plugin/call.h"
#include "core/plugin/export.h"

namespace cardless {
namespace {

struct ConjPhysical {
  static constexpr auto kOp = "aten::conj_physical.out";
  static Tensor Plan(Call, Tensor self) {
    return self;
    // No complex tensor reaches this plugin, and a real one is its own
    // conjugate.
  }
};

}  // namespace

CARDLESS_EXPORT(ConjPhysical);

}  // namespace cardless
