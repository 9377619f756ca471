#include <cstdint>

#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

struct Eye {
  static constexpr auto kOp = "aten::eye.m_out";
  static Tensor Plan(Call call, int64_t n, int64_t m) {
    call.Check(n >= 0, "n must be greater or equal to 0, got ", n);
    call.Check(m >= 0, "m must be greater or equal to 0, got ", m);
    const Tensor result =
        Fill(call, call.Result(0, call.Destination().dtype(), {n, m}), 0);
    // An empty result returns early, because its m + 1 could overflow.
    if (result.numel() == 0) return result;
    Fill(call, result.Strided({n < m ? n : m}, {m + 1}), 1);
    return result;
  }
};

struct SquareEye {
  static constexpr auto kOp = "aten::eye.out";
  static Tensor Plan(Call call, int64_t n) { return Eye::Plan(call, n, n); }
};

}  // namespace

CARDLESS_EXPORT(Eye, SquareEye);

}  // namespace cardless
