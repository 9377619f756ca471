// Contract() queues a GEMM on the host's matrix engine. CardlessContract in
// abi.h defines what it computes.

#ifndef CARDLESS_CORE_PLUGIN_CONTRACTION_H_
#define CARDLESS_CORE_PLUGIN_CONTRACTION_H_

#include "core/plugin/abi.h"
#include "core/plugin/call.h"    // IWYU pragma: export
#include "core/plugin/export.h"  // IWYU pragma: export
#include "core/plugin/target.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Says how many tensor dimensions make up each index of the GEMM: the batch, M
// (`rows`) and K (`depth`). The remaining dimensions make up N.
struct ContractionRanks {
  int batch = 0;
  int rows = 1;
  int depth = 1;
};

// Queues c = addend + a b, and returns `c`. The addend broadcasts.
inline Tensor Contract(Call call, ContractionRanks ranks, Tensor c, Tensor a,
                       Tensor b, Tensor addend = {}) {
  const CardlessContract contract = {
      .struct_size = sizeof contract,
      .batch_rank = ranks.batch,
      .row_rank = ranks.rows,
      .depth_rank = ranks.depth,
      .a = a.abi(),
      .b = b.abi(),
      .addend = addend ? addend.Expand(c.sizes()).abi() : nullptr,
      .c = c.abi(),
  };
  MayGenerate();
  Checked(host->contract(call.abi(), &contract));
  return c;
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_CORE_PLUGIN_CONTRACTION_H_
