// Computes the last few columns of a blocked GEMM as dot products. In a tile
// they would take a whole vector, as the 49th pixel of a 7 x 7 image does.

#ifndef CARDLESS_CORE_LAUNCH_MATRIX_TAIL_COLUMNS_H_
#define CARDLESS_CORE_LAUNCH_MATRIX_TAIL_COLUMNS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "core/launch/compiler.h"
#include "core/launch/matrix/matrix.h"
#include "core/launch/native.h"
#include "jit/ir/microkernel.h"

namespace cardless::launch {

// The GEMM has to accumulate an A of F32, and each slice of K has to fill whole
// vectors. There are at most jit::kDotColumns columns.
class TailColumns {
 public:
  explicit TailColumns(Range columns) : columns_(columns) {}

  Range columns() const { return columns_; }

  // `heights` comes from RowTiles.
  absl::Status Compile(Compiler& compiler, Range heights, std::string_view op);

  // Copies a slice of these columns to scratch memory, each as one row.
  const std::byte* Pack(const NativeKernels& native, const Matrix& b,
                        Range slice) const;

  // Works like a GEMM microkernel of `rows` rows, on what Pack() has returned.
  void Run(int64_t rows, const jit::GemmArguments& arguments) const;

 private:
  Range columns_;
  // The index is the number of rows, less one.
  Microkernel<jit::DotFunction> kernels_[jit::kDotRows];
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_MATRIX_TAIL_COLUMNS_H_
