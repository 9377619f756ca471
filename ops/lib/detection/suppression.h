// Greedy non-maximum suppression.

#ifndef CARDLESS_OPS_LIB_DETECTION_SUPPRESSION_H_
#define CARDLESS_OPS_LIB_DETECTION_SUPPRESSION_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename T>
struct Candidate {
  // Orders by descending score, with NaN first. Ties keep their original order.
  friend bool operator<(const Candidate& a, const Candidate& b) {
    if (a.score > b.score || a.score < b.score) return a.score > b.score;
    const bool is_nan = __builtin_isnan(a.score);
    return is_nan != __builtin_isnan(b.score) ? is_nan : a.index < b.index;
  }

  const T* box;  // This points to two opposite corners.
  T score;
  int64_t index;
};

enum class Corners : uint8_t { kLowFirst, kInAnyOrder };

template <typename T>
class Suppression {
 public:
  // Reserves scratch memory for lists of up to `capacity` candidates.
  Suppression(Run run, int64_t capacity, Corners corners, double threshold)
      : corners_(corners),
        threshold_(threshold),
        kept_(run.Scratch<Group>(capacity / kGroup + 1)) {}

  // Keeps each candidate whose IoU with every earlier kept one is at most the
  // threshold, up to `most` of them. Moves those to the front, and returns
  // their end.
  Candidate<T>* Apply(Candidate<T>* begin, Candidate<T>* end,
                      int64_t most) const {
    int64_t count = 0;
    for (Candidate<T>* next = begin; next != end && count < most; ++next) {
      const Box box = BoxOf(next->box);
      bool is_hidden = false;
      for (int64_t i = 0; i < count && !is_hidden; i += kGroup)
        is_hidden = Hides(kept_[i / kGroup], std::min(count - i, kGroup), box);
      if (is_hidden) continue;
      Group& group = kept_[count / kGroup];
      for (const int axis : {0, 1}) {
        group.low[axis][count % kGroup] = box.low[axis];
        group.high[axis][count % kGroup] = box.high[axis];
      }
      group.area[count % kGroup] = box.area;
      begin[count++] = *next;
    }
    return begin + count;
  }

 private:
  static constexpr int64_t kGroup = 64;

  struct Box {
    T low[2], high[2], area;
  };
  // A block of kept boxes, as a structure of arrays so that Hides() vectorizes.
  struct Group {
    T low[2][kGroup], high[2][kGroup], area[kGroup];
  };

  Box BoxOf(const T* corners) const {
    Box box = {{corners[0], corners[1]}, {corners[2], corners[3]}, 1};
    for (const int axis : {0, 1}) {
      if (corners_ == Corners::kInAnyOrder && box.high[axis] < box.low[axis])
        std::swap(box.low[axis], box.high[axis]);
      box.area *= box.high[axis] - box.low[axis];
    }
    return box;
  }

  bool Hides(const Group& group, int64_t count, Box box) const {
    int hiding = 0;
    for (int64_t i = 0; i < count; ++i) {
      // This avoids a comparison with zero, which the compiler would turn into
      // a branch.
      const auto overlap = [&](int axis) {
        const T low = std::max(T{group.low[axis][i]}, T{box.low[axis]});
        const T high = std::min(T{group.high[axis][i]}, T{box.high[axis]});
        return std::max(high, low) - low;
      };
      const T shared = overlap(0) * overlap(1);
      hiding += shared / (group.area[i] + box.area - shared) > threshold_;
    }
    return hiding > 0;
  }

  Corners corners_;
  double threshold_;
  Group* kept_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_LIB_DETECTION_SUPPRESSION_H_
