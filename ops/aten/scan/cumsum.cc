#include "ops/aten/scan/running.h"

namespace cardless {
namespace {

struct Addition {
  static constexpr int kIdentity = 0;
  static auto Combine(auto a, auto b) { return a + b; }
};

struct Cumsum : Cumulative<Addition> {
  static constexpr auto kOp = "aten::cumsum";
};

}  // namespace

CARDLESS_EXPORT(Cumsum);

}  // namespace cardless
