#include "core/launch/matrix/microkernels.h"

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"

namespace cardless::launch {

absl::Status Microkernels::Compile(Compiler& compiler, jit::GemmTile kind,
                                   Range heights, int64_t columns,
                                   std::string_view op) {
  panel_columns_ =
      jit::GemmPanelBytes(compiler.isa()) / SizeOf(kind.sum_type());
  for (kind.rows = static_cast<int>(heights.begin); kind.rows < heights.end();
       ++kind.rows) {
    auto& [whole, narrow] = kernels_[kind.rows - 1];
    if (columns >= panel_columns_) {
      jit::GemmTile tile = kind;
      tile.columns = panel_columns_;
      ABSL_ASSIGN_OR_RETURN(whole, compiler.GetMicrokernel(tile, op));
    }
    if (const auto rest = static_cast<int>(columns % panel_columns_);
        rest != 0) {
      const Dtype b = kind.b_in_place ? kind.a : kind.b;
      ABSL_ASSIGN_OR_RETURN(narrow,
                            compiler.GetMicrokernel(
                                jit::GemmTile{kind.a, b, kind.rows, rest}, op));
    }
  }
  return absl::OkStatus();
}

}  // namespace cardless::launch
