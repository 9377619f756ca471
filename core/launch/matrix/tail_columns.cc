#include "core/launch/matrix/tail_columns.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "core/launch/scratch.h"

namespace cardless::launch {
namespace {

using jit::kDotColumns;
using jit::kDotRows;

constexpr int64_t kFloatBytes = sizeof(float);

}  // namespace

absl::Status TailColumns::Compile(Compiler& compiler, Range heights,
                                  std::string_view op) {
  if (columns_.count == 0) return absl::OkStatus();
  for (int64_t height = heights.begin; height < heights.end(); ++height) {
    for (int64_t left = height; left > 0; left -= kDotRows) {
      const int rows = std::min(static_cast<int>(left), kDotRows);
      if (kernels_[rows - 1].function != nullptr) continue;
      ABSL_ASSIGN_OR_RETURN(
          kernels_[rows - 1],
          compiler.GetMicrokernel(jit::DotTile{kCardlessF32, rows}, op));
    }
  }
  return absl::OkStatus();
}

const std::byte* TailColumns::Pack(const NativeKernels& native, const Matrix& b,
                                   Range slice) const {
  const int64_t row_bytes = slice.count * kFloatBytes;
  std::byte* packed = Scratch::Take(kDotColumns * row_bytes);
  std::memset(packed + columns_.count * row_bytes, 0,
              (kDotColumns - columns_.count) * row_bytes);
  b.Transposed().Gather(native, columns_, slice,
                        Panels::Dense(packed, kCardlessF32, slice.count));
  return packed;
}

void TailColumns::Run(int64_t rows, const jit::GemmArguments& arguments) const {
  for (int64_t first = 0; first < rows; first += kDotRows) {
    const int64_t count = std::min<int64_t>(kDotRows, rows - first);
    float sums[kDotRows][kDotColumns] = {};
    const jit::DotArguments dot = {arguments.a + first * arguments.a_stride,
                                   arguments.a_stride,
                                   arguments.b,
                                   arguments.steps * kFloatBytes,
                                   reinterpret_cast<std::byte*>(sums),
                                   sizeof sums[0],
                                   arguments.steps};
    kernels_[count - 1].function(&dot);
    for (int64_t row = 0; row < count; ++row) {
      auto* c = reinterpret_cast<float*>(arguments.c +
                                         (first + row) * arguments.c_stride);
      for (int64_t i = 0; i < columns_.count; ++i)
        c[i] = arguments.accumulate ? c[i] + sums[row][i] : sums[row][i];
    }
  }
}

}  // namespace cardless::launch
