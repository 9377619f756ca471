// Multiplies the GELU of the first half of the last dimension by the second
// half.

#include "ops/lib/activation/gated_parts.h"
#include "ops/lib/activation/gelu.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

template <typename Distribution>
struct GeluTimes : OnFloats<2> {
  static auto Apply(auto gate, auto value) {
    return GeluOf<Distribution>::Apply(gate) * value;
  }
};

struct GeluMul {
  static constexpr auto kOp = "npu::npu_gelu_mul";
  static constexpr auto kSignature =
      "(Tensor input, *, str approximate='none') -> Tensor";
  static constexpr auto kSizes = "resized(input, -1, input.size(-1) // 2)";

  static Tensor Plan(Call call, Tensor input, Text approximate) {
    AcceptDtypes(call, "input", input, kFloats);
    const GatedParts parts(call, input, -1, /*gate_is_first=*/true);
    return MapGelu<GeluTimes>(
        call, IsTanh(call, approximate), {parts.gate, parts.value},
        call.Result(0, input.dtype(), parts.gate.sizes()));
  }
};

}  // namespace

CARDLESS_EXPORT(GeluMul);

}  // namespace cardless
