#include <cstdint>
#include <optional>

#include "core/plugin/contraction.h"
#include "core/plugin/internal/matrix.h"
#include "core/plugin/kernel.h"
#include "core/plugin/pointwise.h"

namespace cardless {
namespace {

using Bytes = View<const char>;

// Returns the matrix of one group, or the whole tensor if that is 2-D.
CardlessMatrix MatrixOf(Bytes view, int64_t group) {
  return MatrixAt(view, view.rank() == 3 ? group * view.stride(0) : 0);
}

// Runs one GEMM for each group. A 2-D operand holds all groups side by side
// along M, N or K, and `offsets` gives the end of each.
void MultiplyGroups(Run run, Bytes c, Bytes a, Bytes b,
                    View<const int32_t> offsets) {
  const bool cuts_rows = b.rank() == 3;
  const bool cuts_columns = a.rank() == 3;
  const int64_t length = cuts_rows      ? a.size(0)
                         : cuts_columns ? b.size(1)
                                        : a.size(1);
  for (int64_t group = 0, begin = 0; group < offsets.size(0); ++group) {
    const int64_t end = offsets.row(0)[group];
    if (end < begin || end > length) {
      return run.Fail(kCardlessRuntimeError, "offs[", group, "] is ", end,
                      ", but has to lie from ", begin, " to ", length);
    }
    const auto cut = [&](Bytes view, bool rows, bool columns) {
      const CardlessMatrix whole = MatrixOf(view, group);
      return rows      ? RowsOf(whole, begin, end - begin)
             : columns ? ColumnsOf(whole, begin, end - begin)
                       : whole;
    };
    const bool cuts_k = !cuts_rows && !cuts_columns;
    run.Multiply(cut(c, cuts_rows, cuts_columns), cut(a, cuts_rows, cuts_k),
                 cut(b, cuts_k, cuts_columns), /*accumulate=*/false);
    begin = end;
  }
}

struct GroupedMm {
  static constexpr auto kOp = "aten::_grouped_mm";
  static Tensor Plan(Call call, Tensor a, Tensor b, Tensor offsets, Tensor bias,
                     std::optional<Dtype> dtype) {
    call.Check(IsFloat(a.dtype()),
               "Expected mat_a to be a floating-point matrix, got ", a.dtype());
    call.CheckSameDtype(a, b);
    call.Check(dtype.value_or(a.dtype()) == a.dtype(),
               "the output dtype must match that of mat_a");
    call.Check(!bias, "Bias not supported yet");
    call.Check(
        a.rank() / 2 == 1 && b.rank() / 2 == 1 && a.size(-1) == b.size(-2),
        "expected 2-D or 3-D matrices whose contraction dimensions match, but "
        "got shapes ",
        a.sizes(), " and ", b.sizes());
    const bool is_batched = a.rank() == 3 && b.rank() == 3;
    call.Check(!offsets == is_batched,
               "offs is needed if there is a 2-D matrix, and not allowed if "
               "both are 3-D");
    call.Check(
        is_batched || (offsets.rank() == 1 && offsets.dtype() == kCardlessI32),
        "offs has to be a vector of int32");
    const int64_t groups = (is_batched ? a : offsets).size(0);
    for (const Tensor factor : {a, b}) {
      call.Check(factor.rank() == 2 || factor.size(0) == groups,
                 "matrix batch sizes have to match, but are ", factor.size(0),
                 " and ", groups);
    }
    const Tensor c =
        call.Result(0, a.dtype(),
                    (a.rank() == b.rank() ? Shape{groups} : Shape()) +
                        Shape{a.size(-2), b.size(-1)});
    if (is_batched) return Contract(call, {.batch = 1}, c, a, b);
    // The last group may end before the last row or column, so the rest is
    // zeroed.
    if (a.rank() != b.rank()) Fill<kFloats>(call, c, 0);
    LaunchGemms(
        call, GemmFlops(a, b),
        [](Run run, auto... views) { MultiplyGroups(run, views...); },
        Updates(c), Reads(a), Reads(b), Reads(offsets));
    return c;
  }
};

}  // namespace

CARDLESS_EXPORT(GroupedMm);

}  // namespace cardless
