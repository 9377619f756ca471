// Chooses how the blocked algorithm runs a contraction: with which
// microkernels, which operands it packs, and in which arrangement.

#ifndef CARDLESS_CORE_LAUNCH_MATRIX_CHOICE_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_CHOICE_H_

#include <cstdint>

#include "core/launch/compiler.h"
#include "core/launch/matrix/contraction.h"
#include "core/launch/matrix/matrix.h"
#include "core/launch/native.h"
#include "jit/ir/microkernel.h"
#include "sim/launch.h"

namespace cardless::launch {

// The microkernels that one GEMM uses.
struct KernelChoice {
  const GemmConfig& config;
  jit::GemmTile full_tile;
  // A last slice of K that ends inside a word is packed even if this is set.
  bool a_in_place;
  bool c_in_place;
  // No tile crosses a multiple of the first two, and no slice one of the last.
  int64_t row_run;
  int64_t column_run;
  int64_t k_run;
  // K is cut into slices that are at most about this long.
  int64_t slice_length;
  // This many columns at the end are left to TailColumns, and lie in no run.
  int64_t tail_columns = 0;
};

KernelChoice ChooseMicrokernels(const Compiler& compiler, const Matrix& a,
                                const Matrix& b, const Matrix& c);

// Returns the arrangement with the least estimated time.
Arrangement ChooseArrangement(const Compiler& compiler,
                              Contraction&& contraction,
                              const sim::Launch& launch);

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_CHOICE_H_
