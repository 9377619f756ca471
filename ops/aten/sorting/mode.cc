#include <array>
#include <cstdint>

#include "core/plugin/export.h"
#include "ops/aten/sorting/ranking.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
namespace {

// Returns the place of the last occurrence of the most common value. The least
// value wins a tie, and a NaN equals nothing.
int64_t PlaceOfMode(const Entries& entries, int64_t nans) {
  entries.Sort();
  int64_t place = 0;
  for (int64_t i = 0, streak = 0, longest = 0; i < entries.size() - nans; ++i) {
    streak = i > 0 && entries[i].key == entries[i - 1].key ? streak + 1 : 1;
    if (streak <= longest) continue;
    longest = streak;
    place = i;
  }
  return place;
}

struct Mode {
  static constexpr auto kOp = "aten::mode";
  static std::array<Tensor, 2> Plan(Call call, Tensor self, int64_t dim,
                                    bool keepdim) {
    return PickOne(call, self, dim, keepdim, PlaceOfMode);
  }
};

}  // namespace

CARDLESS_EXPORT(Mode);

}  // namespace cardless
