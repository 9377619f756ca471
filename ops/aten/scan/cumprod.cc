#include "ops/aten/scan/running.h"

namespace cardless {
namespace {

struct Multiplication {
  static constexpr int kIdentity = 1;
  static auto Combine(auto a, auto b) { return a * b; }
};

struct Cumprod : Cumulative<Multiplication> {
  static constexpr auto kOp = "aten::cumprod";
};

}  // namespace

CARDLESS_EXPORT(Cumprod);

}  // namespace cardless
