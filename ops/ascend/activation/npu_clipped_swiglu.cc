// SwiGLU with a clamped gate and value, a slope `alpha` and a bias.

#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/ascend/activation/swish.h"
#include "ops/lib/activation/gated_parts.h"
#include "ops/lib/common/index_dtypes.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

// Zeroes the rows after the last group, which the card leaves unwritten.
void ClearUngroupedRows(Call call, Tensor rows, Tensor counts) {
  Launch(
      call,
      [](Run run, View<char> rows, View<const int64_t> counts) {
        int64_t left = rows.size(0);
        for (int64_t group = 0; group < counts.size(0); ++group) {
          const int64_t count = counts.row(0)[group];
          if (count < 0) {
            run.Fail(kCardlessRuntimeError, "`group_index` holds ", count,
                     ", but counts rows");
            return;
          }
          left -= count < left ? count : left;
        }
        const int64_t bytes = rows.size(1) * SizeOf(rows.dtype());
        __builtin_memset(rows.data() + (rows.size(0) - left) * bytes, 0,
                         left * bytes);
      },
      Updates(rows), Reads(call.Cast(counts, kCardlessI64)));
}

struct ClippedSwiglu : OnFloats<2> {
  static constexpr auto kOp = "npu::npu_clipped_swiglu";
  static constexpr auto kSignature =
      "(Tensor x, *, Tensor? group_index=None, int dim=-1, float alpha=1.702, "
      "float limit=7.0, float bias=1.0, bool interleaved=True) -> Tensor";
  static constexpr auto kSizes = "resized(x, dim, x.size(dim) // 2)";
  static auto Apply(auto gate, auto value, auto alpha, auto limit, auto bias) {
    return Swish(Minimum(gate, limit), alpha) *
           (Minimum(Maximum(value, -limit), limit) + bias);
  }

  static Tensor Plan(Call call, Tensor x, Tensor group_index, int64_t dim,
                     double alpha, double limit, double bias,
                     bool interleaved) {
    AcceptDtypes(call, "x", x, kFloats);
    AcceptDtypes(call, "group_index", group_index, kAnyIndex);
    AcceptRank(call, "group_index", group_index, 1);
    const Tensor result =
        call.Result(0, x.dtype(), GatedParts(call, x, dim).gate.sizes());
    if (result.numel() == 0) return result;

    // `dim` and all later dimensions are flattened into one axis, along which
    // the gates and the values are interleaved or split.
    const int64_t count =
        x.sizes().First(call.WrapDim(dim, x.rank())).Product();
    const int64_t width = result.numel() / count;
    const Tensor pairs = interleaved
                             ? call.Reshape(x, {count, width, 2})
                             : call.Reshape(x, {count, 2, width}).MoveLast(1);
    const Tensor rows = call.Reshape(result, {count, width});
    Map<ClippedSwiglu>(
        call,
        {pairs.Arrange({0, 1}), pairs.Narrow(2, 1, 1).Arrange({0, 1}), alpha,
         limit, bias},
        rows);
    if (group_index) ClearUngroupedRows(call, rows, group_index);
    return result;
  }
};

}  // namespace

CARDLESS_EXPORT(ClippedSwiglu);

}  // namespace cardless
