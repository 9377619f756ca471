#include "core/launch/matrix/microkernels.h"

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"

namespace cardless::launch {

absl::Status Microkernels::Compile(Compiler& compiler, jit::GemmTile full,
                                   Range heights, int64_t columns,
                                   std::string_view op) {
  least_height_ = heights.begin;
  panel_columns_ = full.panel_columns;
  const auto rest = static_cast<int>(columns % panel_columns_);
  for (int64_t i = 0; i < heights.count; ++i) {
    auto& [whole, narrow] = kernels_[i];
    jit::GemmTile tile = full;
    tile.rows = static_cast<int>(least_height_ + i);
    if (columns >= panel_columns_) {
      ABSL_ASSIGN_OR_RETURN(whole, compiler.GetMicrokernel(tile, op));
    }
    if (rest != 0) {
      tile.columns = rest;
      ABSL_ASSIGN_OR_RETURN(narrow, compiler.GetMicrokernel(tile, op));
    }
  }
  return absl::OkStatus();
}

}  // namespace cardless::launch
