#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/aten/embedding/rows.h"
#include "ops/lib/indexing/axis.h"
#include "ops/lib/indexing/operands.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
namespace {

template <typename T>
double NormOf(Row<T> row, int64_t width, double order) {
  const bool is_extreme = __builtin_isinf(order);
  double total = is_extreme && order < 0 ? -order : 0;
  for (int64_t i = 0; i < width; ++i) {
    const double x = __builtin_fabs(CastElement<double>(row[i]));
    if (order == 2) {
      total += x * x;
    } else if (!is_extreme) {
      total += order == 0 ? x != 0 : __builtin_pow(x, order);
    } else if (x != x || (order > 0 ? x > total : x < total)) {
      total = x;
    }
  }
  return is_extreme || order == 0 ? total : __builtin_pow(total, 1 / order);
}

template <typename T>
void LimitNorm(Row<T> row, int64_t width, double max_norm, double order) {
  const double norm = NormOf(row, width, order);
  if (!(norm > max_norm)) return;
  const auto scale = static_cast<LaneOf<T>>(max_norm / (norm + 1e-7));
  for (int64_t i = 0; i < width; ++i) row[i] = row[i] * scale;
}

struct EmbeddingRenorm {
  static constexpr auto kOp = "aten::embedding_renorm_";
  static Tensor Plan(Call call, Tensor self, Tensor indices, double max_norm,
                     double norm_type) {
    CheckTable(call, self);
    call.CheckApart(/*first=*/1);
    call.CheckDtype(kFloats, self.dtype());
    const auto kernel = [=](Run run, View<void> table,
                            View<const int64_t> ids) {
      // The ids are sorted so that a row that is listed twice is scaled only
      // once.
      const Entries sorted(run, ids.size(0));
      const Axis rows = Axis::Of(table, 0, kPythonIndices);
      for (int64_t i = 0; i < sorted.size(); ++i) {
        sorted[i] = {ids.data()[i], i};
        if (!rows.Resolve(run, sorted[i].key)) return;
      }
      sorted.Sort();
      run.ForEach(sorted.size(), table.size(1), [&](int64_t i) {
        if (i > 0 && sorted[i].key == sorted[i - 1].key) return;
        VisitDtype<kFloats>(table.dtype(), [&]<typename T>() {
          LimitNorm(View<T>(table.abi()).row(sorted[i].key), table.size(1),
                    max_norm, norm_type);
        });
      });
    };
    Launch(call, kernel, Updates(self), Reads(FlatIds(call, indices)));
    return self;
  }
};

}  // namespace

CARDLESS_EXPORT(EmbeddingRenorm);

}  // namespace cardless
