// The arithmetic of a kernel that slides along each spatial dimension. A tap is
// one position of the kernel. Every convolution is treated as 3-D.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_PHASES_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_PHASES_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>

#include "core/plugin/tensor.h"

namespace cardless {
inline namespace CARDLESS_ISA {

inline constexpr int kSpatial = 3;

// Holds one value for each of the depth, the height and the width.
template <typename T>
using Spatial = std::array<T, kSpatial>;

// The positions from `begin` up to, but not including, `end`.
struct Extent {
  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  bool Holds(int64_t position) const {
    return position >= begin && position < end;
  }
  Extent Within(Extent other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
  bool operator==(const Extent&) const = default;

  int64_t begin;
  int64_t end;
};

using Box = Spatial<Extent>;

// Returns the positions of a tensor of shape [batch, channels, positions...].
inline Box BoxOf(Layout tensor) {
  return {{{0, tensor.size(2)}, {0, tensor.size(3)}, {0, tensor.size(4)}}};
}

inline Shape SizesOf(const Box& box) {
  return {box[0].size(), box[1].size(), box[2].size()};
}

// Evenly spaced integers.
struct Progression {
  int64_t operator[](int64_t i) const { return first + i * step; }

  int64_t first;
  int64_t step;
  int64_t count;
};

// A correlation along one dimension. Target number i is the sum over j of tap
// number j times the source at `origin + i * stride + j * dilation`. The source
// is zero outside its tensor.
struct Phase {
  Extent sources() const {
    return {origin, origin + (targets.count - 1) * stride +
                        (taps.count - 1) * dilation + 1};
  }

  Progression targets;
  Progression taps;
  int64_t origin;
  int64_t stride;
  int64_t dilation;
};

// A convolution along one dimension. A forward one is a single phase. In a
// transposed one, targets that are a stride apart take the same taps, and so
// form a phase. Each tap belongs to one phase.
struct Slide {
  int64_t span() const { return dilation * (taps - 1) + 1; }
  int64_t phases() const {
    return is_transposed ? std::min(taps, period()) : 1;
  }
  bool reaches_every_target() const {
    return !is_transposed || phases() == stride;
  }

  // Returns the part of a phase that lies in `targets`, which may be empty.
  Phase PhaseIn(Extent targets, int64_t phase) const {
    if (!is_transposed) {
      return {{targets.begin, 1, targets.size()},
              {0, 1, taps},
              targets.begin * stride - padding,
              stride,
              dilation};
    }
    const int64_t count = (taps - 1 - phase) / period() + 1;
    const int64_t last_tap = phase + (count - 1) * period();
    const int64_t reach = last_tap * dilation - padding;
    const int64_t first =
        targets.begin + ((reach - targets.begin) % stride + stride) % stride;
    return {{first, stride, (targets.end - first + stride - 1) / stride},
            {last_tap, -period(), count},
            (first - reach) / stride,
            1,
            dilation * period() / stride};
  }

  // Returns the positions that are read for `targets`, including padding.
  Extent SourcesOf(Extent targets) const {
    Extent hull = {0, 0};
    for (int64_t i = 0; i < phases(); ++i) {
      const Phase phase = PhaseIn(targets, i);
      if (phase.targets.count == 0) continue;
      const Extent more = phase.sources();
      hull = hull.size() == 0 ? more
                              : Extent{std::min(hull.begin, more.begin),
                                       std::max(hull.end, more.end)};
    }
    return hull;
  }

  // Returns the distance between two taps of one phase.
  int64_t period() const { return stride / std::gcd(stride, dilation); }

  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  bool is_transposed = false;
};

using Slides = Spatial<Slide>;
using Phases = Spatial<Phase>;

inline Box SourcesOf(const Slides& slides, const Box& targets) {
  return {slides[0].SourcesOf(targets[0]), slides[1].SourcesOf(targets[1]),
          slides[2].SourcesOf(targets[2])};
}

inline bool ReachEveryTarget(const Slides& slides) {
  return slides[0].reaches_every_target() && slides[1].reaches_every_target() &&
         slides[2].reaches_every_target();
}

// Calls `visit(i, j, k)` for each index below the counts, in row-major order.
void ForEachIndex(int64_t depth, int64_t height, int64_t width, auto visit) {
  for (int64_t i = 0; i < depth; ++i) {
    for (int64_t j = 0; j < height; ++j) {
      for (int64_t k = 0; k < width; ++k) visit(i, j, k);
    }
  }
}

// Calls `visit(phases)` for each combination of the dimensions' phases, also
// for those that have no targets.
void ForEachPhase(const Slides& slides, const Box& targets, auto visit) {
  ForEachIndex(slides[0].phases(), slides[1].phases(), slides[2].phases(),
               [&](int64_t i, int64_t j, int64_t k) {
                 visit(Phases{slides[0].PhaseIn(targets[0], i),
                              slides[1].PhaseIn(targets[1], j),
                              slides[2].PhaseIn(targets[2], k)});
               });
}

// Calls `visit(tap, i, j, k)` for each tap of `phases`. `tap` is its row-major
// index in the whole kernel, and the others are its numbers in the phases.
void ForEachTap(const Slides& slides, const Phases& phases, auto visit) {
  ForEachIndex(phases[0].taps.count, phases[1].taps.count, phases[2].taps.count,
               [&](int64_t i, int64_t j, int64_t k) {
                 const int64_t row =
                     phases[0].taps[i] * slides[1].taps + phases[1].taps[j];
                 visit(row * slides[2].taps + phases[2].taps[k], i, j, k);
               });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_PHASES_H_
