// Cuts a depthwise convolution into tiles of positions that fit in the cache,
// and holds one tile of one block of channels as vectors.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_DEPTHWISE_TILES_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_DEPTHWISE_TILES_H_

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/plugin/kernel.h"
#include "ops/aten/convolution/channel_lanes.h"
#include "ops/aten/convolution/phases.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Divides the targets of a convolution into boxes, by its shape alone.
class Tiling {
 public:
  Tiling(const Slides& slides, const Box& targets)
      : slides_(slides), targets_(targets) {
    constexpr int64_t kMostPositions = 1024;
    Box largest = targets;
    for (int dim = 0; dim < kSpatial; ++dim) {
      const Slide& slide = slides[dim];
      const int64_t step = slide.is_transposed ? 1 : slide.stride;
      int64_t& size = largest[dim].end;
      // A tile that is narrower than the kernel would mostly read its margin.
      while (size > 1 && size * step >= 2 * slide.span() &&
             std::max(SizesOf(largest).Product(),
                      SizesOf(SourcesOf(slides, largest)).Product()) >
                 kMostPositions) {
        size = (size + 1) / 2;
      }
      sizes_[dim] = size;
      counts_[dim] = (targets[dim].end + size - 1) / size;
    }
  }

  const Slides& slides() const { return slides_; }
  int64_t count() const { return counts_[0] * counts_[1] * counts_[2]; }
  int64_t most_targets() const { return sizes_[0] * sizes_[1] * sizes_[2]; }
  int64_t taps() const {
    return slides_[0].taps * slides_[1].taps * slides_[2].taps;
  }

  // Returns a bound on the number of positions that a tile reads.
  int64_t most_sources() const {
    Shape sizes;
    for (int dim = 0; dim < kSpatial; ++dim) {
      const Slide& slide = slides_[dim];
      sizes.push_back(slide.is_transposed
                          ? (sizes_[dim] + slide.span() - 2) / slide.stride + 1
                          : slide.SourcesOf({0, sizes_[dim]}).size());
    }
    return sizes.Product();
  }

  Box operator[](int64_t index) const {
    Box box;
    for (int dim = kSpatial - 1; dim >= 0; index /= counts_[dim--]) {
      const int64_t begin = index % counts_[dim] * sizes_[dim];
      box[dim] = targets_[dim].Within({begin, begin + sizes_[dim]});
    }
    return box;
  }

 private:
  Slides slides_;
  Box targets_;
  Spatial<int64_t> sizes_;
  Spatial<int64_t> counts_;
};

// A tile in scratch memory. Its sources include their padding, and tables say
// which of them each target takes, so the loops over a tile know no geometry.
template <typename T>
class Tile {
 public:
  using Vector = RegisterFor<T>;

  // The target with the index `target` takes the source at `source` plus each
  // tap's `offset`. It lies `element` elements into its channel of the tensor.
  struct Position {
    int64_t target;
    int64_t source;
    int64_t element;
  };
  struct Tap {
    int64_t index;
    int64_t offset;
  };
  struct Sums {
    std::span<const Position> positions;
    std::span<const Tap> taps;
    // The taps come in rows of this many, whose sources are adjacent.
    int64_t adjacent_taps;
  };

  Tile(Run run, const Tiling& tiling, Layout target)
      : tiling_(tiling),
        strides_{target.stride(2), target.stride(3), target.stride(4)},
        sources_(run.Scratch<Vector>(tiling.most_sources())),
        targets_(run.Scratch<Vector>(tiling.most_targets())),
        positions_(run.Scratch<Position>(tiling.most_targets())),
        taps_(run.Scratch<Tap>(tiling.taps())),
        phases_(run.Scratch<Sums>(tiling.taps())) {}

  const Vector* sources() const { return sources_; }
  Vector* targets() const { return targets_; }
  int64_t target_count() const { return SizesOf(target_box_).Product(); }
  // Returns whether some targets may have no taps.
  bool has_idle_targets() const { return !ReachEveryTarget(tiling_.slides()); }
  std::span<const Sums> phases() const { return {phases_, phase_count_}; }

  // Becomes the tile with this index.
  void MoveTo(int64_t index) {
    if (index == index_) return;
    index_ = index;
    const Slides& slides = tiling_.slides();
    target_box_ = tiling_[index];
    source_box_ = SourcesOf(slides, target_box_);
    is_padded_ = false;
    phase_count_ = 0;
    Position* position = positions_;
    Tap* tap = taps_;
    ForEachPhase(slides, target_box_, [&](const Phases& phases) {
      const Position* const first_position = position;
      const Tap* const first_tap = tap;
      const Phase d = phases[0];
      const Phase h = phases[1];
      const Phase w = phases[2];
      ForEachIndex(
          d.targets.count, h.targets.count, 1,
          [&](int64_t i, int64_t j, int64_t) {
            Position next = {IndexIn(target_box_, d.targets[i], h.targets[j],
                                     w.targets.first),
                             IndexIn(source_box_, d.origin + i * d.stride,
                                     h.origin + j * h.stride, w.origin),
                             d.targets[i] * strides_[0] +
                                 h.targets[j] * strides_[1] +
                                 w.targets.first * strides_[2]};
            for (int64_t k = 0; k < w.targets.count; ++k) {
              *position++ = next;
              next = {next.target + w.targets.step, next.source + w.stride,
                      next.element + w.targets.step * strides_[2]};
            }
          });
      ForEachTap(slides, phases,
                 [&](int64_t index, int64_t i, int64_t j, int64_t k) {
                   *tap++ = {index, Offset(source_box_, i * d.dilation,
                                           j * h.dilation, k * w.dilation)};
                 });
      phases_[phase_count_++] = {{first_position, position},
                                 {first_tap, tap},
                                 w.dilation == 1 ? w.taps.count : 1};
    });
  }

  void ReadSources(View<const T> tensor, int64_t sample, int64_t block) {
    // Every block and sample leaves the same padding untouched.
    if (!is_padded_ && Inside(source_box_, tensor) != source_box_)
      std::fill_n(sources_, SizesOf(source_box_).Product(), Vector{});
    is_padded_ = true;
    Read(tensor, sample, block, source_box_, sources_);
  }

  void ReadTargets(View<const T> tensor, int64_t sample, int64_t block) {
    Read(tensor, sample, block, target_box_, targets_);
  }

  void WriteTargets(View<T> tensor, int64_t sample, int64_t block) const {
    ForEachRun(tensor, sample, block, target_box_,
               [&](const ChannelRun<T>& run, int64_t first) {
                 run.Write(targets_ + first);
               });
  }

 private:
  static int64_t Offset(const Box& box, int64_t d, int64_t h, int64_t w) {
    return (d * box[1].size() + h) * box[2].size() + w;
  }
  static int64_t IndexIn(const Box& box, int64_t d, int64_t h, int64_t w) {
    return Offset(box, d - box[0].begin, h - box[1].begin, w - box[2].begin);
  }
  static Box Inside(Box box, Layout tensor) {
    for (int dim = 0; dim < kSpatial; ++dim)
      box[dim] = box[dim].Within({0, tensor.size(2 + dim)});
    return box;
  }

  // Calls `visit(run, first)` for runs of whole rows that cover the part of
  // `box` inside the tensor. `first` is the index in `box` of a run's start.
  template <typename U>
  static void ForEachRun(View<U> tensor, int64_t sample, int64_t block,
                         const Box& box, auto visit) {
    const Box part = Inside(box, tensor);
    const int64_t width = part[2].size();
    if (width == 0) return;
    // Narrow rows are joined where they can be, so as to fill the vectors.
    const int64_t stride = tensor.stride(1) == 1 ? tensor.stride(4) : 1;
    const int64_t rows =
        tensor.stride(3) == width * stride ? part[1].size() : 1;
    U* const data = tensor.data() + sample * tensor.stride(0) +
                    block * kLanesFor<T> * tensor.stride(1) +
                    part[2].begin * stride;
    for (int64_t d = part[0].begin; d < part[0].end; ++d) {
      for (int64_t h = part[1].begin; h < part[1].end; h += rows) {
        visit(ChannelRun<U>{data + d * tensor.stride(2) + h * tensor.stride(3),
                            tensor.stride(1),
                            ChannelsIn<T>(block, tensor.size(1)), stride,
                            rows * width},
              IndexIn(box, d, h, part[2].begin));
      }
    }
  }

  [[gnu::noinline]] static void Read(View<const T> tensor, int64_t sample,
                                     int64_t block, const Box& box,
                                     Vector* vectors) {
    const int64_t width = Inside(box, tensor)[2].size();
    const int64_t gap = box[2].size() - width;
    ForEachRun(tensor, sample, block, box,
               [=](ChannelRun<const T> run, int64_t first) {
                 Vector* to = vectors + first;
                 int64_t left = width;
                 run.Read([&](Vector vector) __attribute__((always_inline)) {
                   *to++ = vector;
                   if (--left != 0) return;
                   left = width;
                   to += gap;
                 });
               });
  }

  const Tiling& tiling_;
  const Spatial<int64_t> strides_;
  Vector* sources_;
  Vector* targets_;
  Position* positions_;
  Tap* taps_;
  Sums* phases_;
  size_t phase_count_ = 0;
  int64_t index_ = -1;
  bool is_padded_ = false;
  Box source_box_;
  Box target_box_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_DEPTHWISE_TILES_H_
