// vllm-ascend's own operators for LoRA adapters. Each row of `x` is multiplied
// by the matrix of the adapter that its request uses.

#include <algorithm>
#include <cstdint>

#include "core/plugin/internal/matrix.h"
#include "core/plugin/kernel.h"
#include "ops/lib/common/refusals.h"

namespace cardless {
namespace {

using Bytes = View<const char>;
using Counts = View<const int64_t>;

// Each index names the adapter of one row or, with `lengths`, of one sequence
// of rows. A row whose index is negative has no adapter, and is left alone.
struct Adapters {
  const char* name;
  Tensor indices;
  Tensor lengths;
};

// Runs one GEMM for each run of rows that have the same adapter.
void MultiplyRuns(Run run, bool accumulate, float scale, Bytes y, Bytes x,
                  Bytes weight, Counts indices, Counts lengths) {
  int64_t end = 0;
  for (int64_t i = 0; i < indices.size(0) && end < x.size(0);) {
    const int64_t adapter = indices.row(0)[i];
    if (adapter >= weight.size(0)) {
      return run.Fail(kCardlessIndexError, "the index ", adapter,
                      " names no adapter, since `weight` has ", weight.size(0));
    }
    const int64_t begin = end;
    for (; i < indices.size(0) && indices.row(0)[i] == adapter; ++i) {
      const int64_t length = lengths ? lengths.row(0)[i] : 1;
      if (length < 0)
        return run.Fail(kCardlessRuntimeError, "seq_len[", i, "] is ", length);
      end += std::min(length, x.size(0) - end);
    }
    if (adapter < 0 || begin == end) continue;
    const CardlessMatrix rows = RowsOf(MatrixAt(y, 0), begin, end - begin);
    run.Multiply(rows, RowsOf(MatrixAt(x, 0), begin, end - begin),
                 Transposed(MatrixAt(weight, adapter * weight.stride(0))),
                 accumulate);
    for (int64_t row = 0; !accumulate && row < rows.rows; ++row) {
      ForEachInRow<1 << kCardlessF32>(
          rows, row, [scale](int64_t, float& value) { value *= scale; });
    }
  }
}

void Multiply(Call call, bool accumulate, double scale, Tensor y, Tensor x,
              Tensor weight, const Adapters& adapters) {
  AcceptShape(call, "y", y, {x.size(0), y.size(1)});
  AcceptRanks(call, "weight", weight, 3, 4);
  AcceptShape(
      call, "weight", weight,
      (weight.rank() == 4 ? Shape{weight.size(0), 1} : Shape{weight.size(0)}) +
          Shape{y.size(1), x.size(1)});
  AcceptDtypes(call, adapters.name, adapters.indices, 1 << kCardlessI64);
  AcceptRank(call, adapters.name, adapters.indices, 1);
  AcceptLike(call, "seq_len", adapters.lengths, adapters.name,
             adapters.indices);
  if (!adapters.lengths)
    AcceptShape(call, adapters.name, adapters.indices, {x.size(0)});
  LaunchGemms(
      call, GemmFlops(x, y),
      [accumulate, scale](Run run, auto... views) {
        MultiplyRuns(run, accumulate, static_cast<float>(scale), views...);
      },
      Updates(y), Reads(x), Reads(weight), Reads(adapters.indices),
      Reads(adapters.lengths));
}

// Computes y = scale x weight^T, which projects down to the adapter's rank.
void Shrink(Call call, Tensor x, Tensor weight, const Adapters& adapters,
            Tensor y, double scale) {
  AcceptDtypes(call, "x", x, kHalves);
  AcceptRank(call, "x", x, 2);
  AcceptDtypeOf(call, "weight", weight, "x", x);
  AcceptDtypes(call, "y", y, 1 << kCardlessF32);
  AcceptRank(call, "y", y, 2);
  call.Check(x.size(1) > y.size(1), "`x` has ", x.size(1),
             " columns, but needs more than the ", y.size(1), " of `y`");
  Multiply(call, /*accumulate=*/false, scale, y, x, weight, adapters);
}

// Adds x weight^T to `size` columns of `y`.
void Expand(Call call, Tensor x, Tensor weight, const Adapters& adapters,
            Tensor y, int64_t offset, int64_t size) {
  AcceptDtypes(call, "x", x, 1 << kCardlessF32);
  AcceptRank(call, "x", x, 2);
  AcceptDtypes(call, "y", y, kHalves);
  AcceptRank(call, "y", y, 2);
  AcceptDtypeOf(call, "weight", weight, "y", y);
  AcceptRange(call, "slice_size", size, x.size(1), y.size(1));
  AcceptRange(call, "slice_offset", offset, 0, y.size(1) - size);
  Multiply(call, /*accumulate=*/true, 1, y.Narrow(1, offset, size), x, weight,
           adapters);
}

struct ShrinkRows {
  static constexpr auto kOp = "_C_ascend::bgmv_shrink";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, float scale) "
      "-> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor x, Tensor weight, Tensor indices, Tensor y,
                   double scale) {
    Shrink(call, x, weight, {"indices", indices, {}}, y, scale);
  }
};

struct ShrinkSequences {
  static constexpr auto kOp = "_C_ascend::sgmv_shrink";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, "
      "Tensor(a!) y, float scale) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor x, Tensor weight, Tensor indices,
                   Tensor lengths, Tensor y, double scale) {
    Shrink(call, x, weight, {"lora_indices", indices, lengths}, y, scale);
  }
};

struct ExpandRows {
  static constexpr auto kOp = "_C_ascend::bgmv_expand";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor indices, Tensor(a!) y, "
      "int slice_offset, int slice_size) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor x, Tensor weight, Tensor indices, Tensor y,
                   int64_t offset, int64_t size) {
    Expand(call, x, weight, {"indices", indices, {}}, y, offset, size);
  }
};

struct ExpandSequences {
  static constexpr auto kOp = "_C_ascend::sgmv_expand";
  static constexpr auto kSignature =
      "(Tensor x, Tensor weight, Tensor lora_indices, Tensor seq_len, "
      "Tensor(a!) y, int slice_offset, int slice_size) -> ()";
  static constexpr auto kSizes = "()";

  static void Plan(Call call, Tensor x, Tensor weight, Tensor indices,
                   Tensor lengths, Tensor y, int64_t offset, int64_t size) {
    Expand(call, x, weight, {"lora_indices", indices, lengths}, y, offset,
           size);
  }
};

}  // namespace

CARDLESS_EXPORT(ShrinkRows, ShrinkSequences, ExpandRows, ExpandSequences);

}  // namespace cardless
