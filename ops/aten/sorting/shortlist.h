// Discards most of a row before topk sorts it. The row is dealt into more
// groups than there are winners. With k winners, no element that is worse than
// the kth best of the groups' best elements can be one.

#ifndef CARDLESS_OPS_ATEN_SORTING_SHORTLIST_H_
#define CARDLESS_OPS_ATEN_SORTING_SHORTLIST_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "core/plugin/kernel.h"
#include "ops/lib/sorting/entries.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// This is a `load` for PickFromRows(). It does not count NaNs.
class Shortlist {
 public:
  explicit Shortlist(int64_t winners)
      : winners_(winners),
        groups_((std::min(winners, kMostGroups) * 2 + kBlock - 1) / kBlock *
                kBlock) {}

  int64_t operator()(Entries& entries, Layout rows, int64_t row,
                     bool descending) const {
    // Ranking the groups takes a time that is quadratic in their number.
    if (rows.stride(-1) != 1 || groups_ > kMostGroups ||
        2 * groups_ > entries.size() || groups_ * groups_ > 64 * entries.size())
      return entries.Load(rows, row, descending);
    int64_t kept = 0;
    VisitDtype<kNumbers>(rows.dtype(), [&]<typename T>() {
      const T* values = View<const T>(rows.abi()).row(row).data;
      const KeyFor<T> flip = descending ? -1 : 0;
      kept =
          Collect(entries, values, flip, FindBar(values, entries.size(), flip));
    });
    // Too few pass only if another stream has changed the row meanwhile.
    if (kept < winners_) return entries.Load(rows, row, descending);
    entries.Truncate(kept);
    return 0;
  }

 private:
  // Loops of a constant length are vectorized without a remainder.
  static constexpr int kBlock = 32;
  static constexpr int64_t kMostGroups = 1024;

  // Returns a key that at least `winners_` elements do not exceed.
  template <typename T, typename Key>
  Key FindBar(const T* values, int64_t length, Key flip) const {
    const int64_t groups = groups_;
    alignas(CARDLESS_REGISTER_BYTES) Key least[kMostGroups];
    std::fill_n(least, groups, std::numeric_limits<Key>::max());
    for (int64_t i = 0, group = 0; i + kBlock <= length; i += kBlock) {
      for (int j = 0; j < kBlock; ++j) {
        const Key key = KeyOf(values[i + j]) ^ flip;
        const Key old = least[group + j];
        least[group + j] = key < old ? key : old;
      }
      group = group + kBlock == groups ? 0 : group + kBlock;
    }
    Key bar = std::numeric_limits<Key>::min();
    const auto winners = static_cast<Key>(winners_);
    for (const Key* block = least; block != least + groups; block += kBlock) {
      Key ranks[kBlock] = {};
      for (int64_t i = 0; i < groups; ++i) {
#pragma GCC unroll 4
        for (int j = 0; j < kBlock; ++j) ranks[j] += least[i] < block[j];
      }
      for (int j = 0; j < kBlock; ++j) {
        const Key key = block[j];
        ranks[j] = ranks[j] < winners ? key : std::numeric_limits<Key>::min();
      }
      for (const Key key : ranks) bar = key > bar ? key : bar;
    }
    return bar;
  }

  // Lists the elements whose keys do not exceed `bar`, and returns their
  // number.
  template <typename T, typename Key>
  static int64_t Collect(const Entries& entries, const T* values, Key flip,
                         Key bar) {
    const int64_t length = entries.size();
    int64_t kept = 0;
    const auto scan = [&](int64_t first, uint32_t count) {
      uint32_t hits = 0;
      for (uint32_t j = 0; j < count; ++j) {
        const Key key = KeyOf(values[first + j]) ^ flip;
        hits |= static_cast<uint32_t>(key <= bar) << j;
      }
      for (; hits != 0; hits &= hits - 1) {
        const int64_t i = first + std::countr_zero(hits);
        entries[kept++] = {KeyOf(values[i]) ^ flip, i};
      }
    };
    const int64_t whole = length / kBlock * kBlock;
    for (int64_t i = 0; i < whole; i += kBlock) scan(i, kBlock);
    scan(whole, length - whole);
    return kept;
  }

  int64_t winners_;
  int64_t groups_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_SORTING_SHORTLIST_H_
