// Convolutions in which each channel has one filter of its own. As GEMMs they
// would have a single row, so they have loops whose vectors run along the
// channels. All tensors have three spatial dimensions.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_DEPTHWISE_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_DEPTHWISE_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "core/plugin/simd/memory.h"
#include "core/plugin/simd/simd.h"
#include "ops/aten/convolution/channel_lanes.h"
#include "ops/aten/convolution/depthwise_tiles.h"
#include "ops/aten/convolution/phases.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns whether the loops below serve a convolution. With fewer channels
// than this, most lanes would be empty.
inline bool IsDepthwise(Layout image, Layout weight) {
  constexpr int64_t kLeastChannels = 3;
  return IsFloat(image.dtype()) && image.numel() > 0 && weight.size(1) == 1 &&
         weight.size(0) == image.size(1) && image.size(1) >= kLeastChannels;
}

// Returns `tensor`, or a copy if neither its channels nor its rows are
// contiguous.
inline Tensor WithContiguousRuns(Call call, Tensor tensor) {
  return tensor.stride(1) == 1 || tensor.stride(4) == 1
             ? tensor
             : Contiguous(call, tensor);
}

// Calls `visit.template operator()<kCount>(first)` for groups that cover the
// positions. A whole group has enough independent sums to hide their latency.
template <typename Position>
[[gnu::always_inline]] inline void ForEachGroup(
    std::span<const Position> positions, auto visit) {
  constexpr size_t kGroup = 8;
  size_t i = 0;
  for (; i + kGroup <= positions.size(); i += kGroup)
    visit.template operator()<kGroup>(&positions[i]);
  for (; i < positions.size(); ++i) visit.template operator()<1>(&positions[i]);
}

// Adds kTaps adjacent taps to the sums of adjacent windows. They share most of
// their sources, and each is loaded once.
template <size_t kTaps, typename Vector, size_t kCount>
void AddAdjacentTaps(Vector (&sums)[kCount], const Vector* window,
                     const auto* taps, const Vector* weights) {
  using Lane = std::remove_cvref_t<decltype(sums[0][0])>;
  Vector factors[kTaps];
#pragma GCC unroll 4
  for (size_t j = 0; j < kTaps; ++j) factors[j] = weights[taps[j].index];
  window += taps[0].offset;
#pragma GCC unroll 16
  for (size_t i = 0; i < kCount + kTaps - 1; ++i) {
    const Vector source = window[i];
#pragma GCC unroll 4
    for (size_t j = 0; j < kTaps; ++j) {
      if (i >= j && i - j < kCount)
        sums[i - j] = Simd::Fma<Lane>(factors[j], source, sums[i - j]);
    }
  }
}

// Adds a phase's taps to the sums of adjacent windows, in their order.
void AddTapsByRows(auto& sums, const auto* window, const auto& phase,
                   const auto* weights) {
  const auto* const end = phase.taps.data() + phase.taps.size();
  for (const auto* tap = phase.taps.data(); tap != end;) {
    int64_t left = phase.adjacent_taps;
    for (; left == 3 || left > 4; left -= 3, tap += 3)
      AddAdjacentTaps<3>(sums, window, tap, weights);
    for (; left > 0; left -= 2, tap += 2)
      AddAdjacentTaps<2>(sums, window, tap, weights);
  }
}

// Calls `store(position, sum)` for each target of the tile that has taps. The
// sum is the bias plus the weighted sources.
template <typename T>
[[gnu::flatten, gnu::noinline]] void Correlate(const Tile<T>& tile,
                                               const RegisterFor<T>* weights,
                                               RegisterFor<T> bias,
                                               auto store) {
  using Vector = RegisterFor<T>;
  const Vector* const sources = tile.sources();
  for (const auto phase : tile.phases()) {
    ForEachGroup(phase.positions, [&]<size_t kCount>(const auto* positions) {
      Vector sums[kCount];
      const Vector* windows[kCount];
#pragma GCC unroll 8
      for (size_t i = 0; i < kCount; ++i) {
        sums[i] = bias;
        windows[i] = sources + positions[i].source;
      }
      if (kCount > 1 && phase.adjacent_taps > 1 &&
          windows[kCount - 1] == windows[0] + (kCount - 1)) {
        AddTapsByRows(sums, windows[0], phase, weights);
      } else {
        for (const auto tap : phase.taps) {
          const Vector weight = weights[tap.index];
#pragma GCC unroll 8
          for (size_t i = 0; i < kCount; ++i) {
            sums[i] =
                Simd::Fma<LaneOf<T>>(weight, windows[i][tap.offset], sums[i]);
          }
        }
      }
#pragma GCC unroll 8
      for (size_t i = 0; i < kCount; ++i) store(positions[i], sums[i]);
    });
  }
}

template <typename T>
void WriteTile(const Tile<T>& tile, View<T> target, int64_t sample,
               int64_t block, const RegisterFor<T>* weights,
               RegisterFor<T> bias) {
  using Vector = RegisterFor<T>;
  if (tile.has_idle_targets()) {
    std::fill_n(tile.targets(), tile.target_count(), bias);
  } else if (target.stride(1) == 1) {
    // A vector is contiguous in this tensor, so it goes straight there.
    T* const first = target.Slice(sample, 1) + block * kLanesFor<T>;
    const int channels = ChannelsIn<T>(block, target.size(1));
    return Correlate(tile, weights, bias, [=](const auto& at, Vector sum) {
      StoreLanes(first + at.element, sum, channels);
    });
  }
  Correlate(tile, weights, bias,
            [targets = tile.targets()](const auto& at, Vector sum) {
              targets[at.target] = sum;
            });
  tile.WriteTargets(target, sample, block);
}

// Adds to each tap's sum the products of the tile's targets and the sources
// under that tap. Returns the sum of the targets.
template <typename T>
[[gnu::flatten, gnu::noinline]] RegisterFor<T> SumProducts(
    const Tile<T>& tile, RegisterFor<T>* sums) {
  using Vector = RegisterFor<T>;
  const Vector* const sources = tile.sources();
  const Vector* const targets = tile.targets();
  const auto phase = tile.phases().front();
  Vector total = {};
  ForEachGroup(phase.positions, [&]<size_t kCount>(const auto* positions) {
    Vector factors[kCount];
    const Vector* windows[kCount];
    Vector subtotal = {};
#pragma GCC unroll 8
    for (size_t i = 0; i < kCount; ++i) {
      factors[i] = targets[positions[i].target];
      windows[i] = sources + positions[i].source;
      subtotal += factors[i];
    }
    total += subtotal;
    for (const auto tap : phase.taps) {
      Vector sum = factors[0] * windows[0][tap.offset];
#pragma GCC unroll 8
      for (size_t i = 1; i < kCount; ++i)
        sum = Simd::Fma<LaneOf<T>>(factors[i], windows[i][tap.offset], sum);
      sums[tap.index] += sum;
    }
  });
  return total;
}

// Divides the tiles of all samples into `parts`, and calls `visit(tile, sample,
// block, part, scratch)` for each tile and block of channels, with the sources
// read. One thread takes a part's tiles of a block, in order. `scratch` has a
// vector for each tap.
template <typename T>
void ForEachTile(Run run, const Tiling& tiling, View<const T> source,
                 Layout target, int64_t parts, auto visit) {
  const int64_t samples = source.size(0);
  const int64_t items = samples * tiling.count();
  const int64_t blocks = BlocksOf<T>(source.size(1));
  const int64_t cost = items / parts * tiling.most_targets() * kLanesFor<T>;
  run.ForRanges(parts * blocks, cost, [&](int64_t begin, int64_t end) {
    Tile<T> tile(run, tiling, target);
    auto* scratch = run.Scratch<RegisterFor<T>>(tiling.taps());
    for (int64_t part = begin / blocks; part * blocks < end; ++part) {
      const Extent own =
          Extent{begin - part * blocks, end - part * blocks}.Within(
              {0, blocks});
      for (int64_t item = items * part / parts;
           item < items * (part + 1) / parts; ++item) {
        tile.MoveTo(item / samples);
        for (int64_t block = own.begin; block < own.end; ++block) {
          tile.ReadSources(source, item % samples, block);
          visit(tile, item % samples, block, part, scratch);
        }
      }
    }
  });
}

// Queues a forward or a transposed convolution, as `slides` say.
inline void ConvolveDepthwise(Call call, const Slides& slides, Tensor target,
                              Tensor source, Tensor weight, Tensor bias) {
  const Tiling tiling(slides, BoxOf(target));
  call.Dispatch<kFloats>(target.dtype(), [&]<typename T>() {
    using Vector = RegisterFor<T>;
    const auto kernel = [tiling](Run run, View<T> target, View<const T> source,
                                 View<const T> weight, View<const T> bias) {
      const int64_t channels = target.size(1);
      ForEachTile(
          run, tiling, source, target, source.size(0) * tiling.count(),
          [&](const Tile<T>& tile, int64_t sample, int64_t block, int64_t,
              Vector* weights) {
            BlockOfRows(weight.data(), channels, tiling.taps(), block)
                .Read([next = weights](Vector tap) mutable { *next++ = tap; });
            const Vector start =
                bias ? LoadLanes(bias.data() + block * kLanesFor<T>,
                                 ChannelsIn<T>(block, channels))
                     : Vector{};
            WriteTile(tile, target, sample, block, weights, start);
          });
    };
    Launch(call, kernel, Writes(target),
           Reads(WithContiguousRuns(call, source)),
           Reads(Contiguous(call, weight)), Reads(Contiguous(call, bias)));
  });
}

// Queues the gradient of the weight, which has to be contiguous. If `bias` is
// present, it gets the sum of each channel of the features.
inline void DepthwiseWeightGradient(Call call, const Slides& slides,
                                    Tensor weight, Tensor bias, Tensor image,
                                    Tensor features) {
  const Tiling tiling(slides, BoxOf(features));
  call.Dispatch<kFloats>(image.dtype(), [&]<typename T>() {
    using Vector = RegisterFor<T>;
    const auto kernel = [tiling](Run run, View<T> weight, View<T> bias,
                                 View<const T> image, View<const T> features) {
      // The parts depend on the shape alone, so the threads change no bit.
      constexpr int64_t kLeastTasks = 64;
      const int64_t channels = image.size(1);
      const int64_t blocks = BlocksOf<T>(channels);
      const int64_t parts = std::min(image.size(0) * tiling.count(),
                                     (kLeastTasks + blocks - 1) / blocks);
      // The sums of a part and a block are those of the taps and then the bias.
      const int64_t taps = tiling.taps();
      const int64_t part_size = blocks * (taps + 1);
      auto* const sums = run.Scratch<Vector>(parts * part_size);
      std::fill_n(sums, parts * part_size, Vector{});
      ForEachTile(run, tiling, image, features, parts,
                  [&](Tile<T>& tile, int64_t sample, int64_t block,
                      int64_t part, Vector* products) {
                    Vector* const own =
                        sums + part * part_size + block * (taps + 1);
                    tile.ReadTargets(features, sample, block);
                    std::fill_n(products, taps, Vector{});
                    own[taps] += SumProducts(tile, products);
                    for (int64_t tap = 0; tap < taps; ++tap)
                      own[tap] += products[tap];
                  });
      for (int64_t part = 1; part < parts; ++part) {
        for (int64_t i = 0; i < part_size; ++i)
          sums[i] += sums[part * part_size + i];
      }
      for (int64_t block = 0; block < blocks; ++block) {
        const Vector* const own = sums + block * (taps + 1);
        BlockOfRows(weight.data(), channels, taps, block).Write(own);
        if (!bias) continue;
        StoreLanes(bias.data() + block * kLanesFor<T>, own[taps],
                   ChannelsIn<T>(block, channels));
      }
    };
    Launch(call, kernel, Writes(weight), Writes(bias),
           Reads(WithContiguousRuns(call, image)),
           Reads(WithContiguousRuns(call, features)));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_DEPTHWISE_H_
