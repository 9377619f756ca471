// What a transposed convolution needs in order to run as forward convolutions:
// its weights in another order, and a correction for those that are not finite.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_TRANSPOSED_WEIGHTS_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_TRANSPOSED_WEIGHTS_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "core/plugin/simd/memory.h"
#include "ops/aten/convolution/channel_lanes.h"
#include "ops/aten/convolution/phases.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// Returns whether the weight is dense, with its channels innermost.
inline bool HasDenseTaps(Tensor weight) {
  return weight.Arrange({0, 2, 3, 4, 1}).is_contiguous();
}

// Returns `weight` if it is dense in either memory format, and otherwise a
// contiguous copy.
inline Tensor DenseWeight(Call call, Tensor weight) {
  return HasDenseTaps(weight) ? weight : Contiguous(call, weight);
}

// Returns a dense weight as [groups, channels per group, taps, filters per
// group]. The taps are in the order of ForEachPhase() and ForEachTap().
inline Tensor WeightsByPhase(Call call, const Slides& slides, Tensor weight,
                             int64_t groups) {
  const Tensor sorted = call.Temporary(
      weight.dtype(), {groups, weight.size(1), weight.sizes().From(2).Product(),
                       weight.size(0) / groups});
  const bool has_channels_last = HasDenseTaps(weight);
  call.Dispatch<kNumbers>(weight.dtype(), [&]<typename T>() {
    const auto kernel = [=](Run run, View<T> sorted, View<const T> weight) {
      const int64_t channels = sorted.size(1);
      const int64_t taps = sorted.size(2);
      const int64_t filters = sorted.size(3);
      auto* const places = run.Scratch<int64_t>(taps);
      int64_t place = 0;
      ForEachPhase(slides, Box{}, [&](const Phases& phases) {
        ForEachTap(slides, phases,
                   [&](int64_t tap, auto...) { places[tap] = place++; });
      });
      // Each group is a matrix that is transposed, some columns at a time.
      constexpr int64_t kColumns = 64;
      const int64_t columns = channels * taps;
      const int64_t parts = (columns + kColumns - 1) / kColumns;
      run.ForEach(groups * parts, kColumns * filters, [&](int64_t task) {
        const int64_t group = task / parts * filters * columns;
        const int64_t first = task % parts * kColumns;
        const int64_t count = std::min(kColumns, columns - first);
        T* rows[kColumns];
        for (int64_t i = first; i < first + count; ++i) {
          const int64_t channel = has_channels_last ? i % channels : i / taps;
          const int64_t tap = has_channels_last ? i / channels : i % taps;
          rows[i - first] =
              sorted.data() + group + (channel * taps + places[tap]) * filters;
        }
        for (int64_t block = 0; block < BlocksOf<T>(filters); ++block) {
          ChannelRun<const T> part =
              BlockOfRows(weight.data() + group, filters, columns, block);
          part.data += first;
          part.count = count;
          T* const* row = rows;
          part.Read([&](RegisterFor<T> lanes) {
            StoreLanes(*row++ + block * kLanesFor<T>, lanes, part.channels);
          });
        }
      });
    };
    Launch(call, kernel, Writes(sorted), Reads(weight));
  });
  return sorted;
}

template <typename T>
bool AreFinite(Run run, const T* values, int64_t count) {
  constexpr int kLanes = kLanesFor<T>;
  std::atomic<bool> are_finite = true;
  run.ForRanges(count, 1, [&](int64_t begin, int64_t end) {
    Register<BitsOf<LaneOf<T>>> strays = {};
    const auto note = [&](RegisterFor<T> lanes) { strays |= lanes * 0 != 0; };
    for (; begin + kLanes <= end; begin += kLanes)
      note(LoadLanes(values + begin));
    if (begin < end)
      note(LoadLanes(values + begin, static_cast<int>(end - begin)));
    if (FoldLanes(strays, [](auto a, auto b) { return a | b; }) != 0)
      are_finite = false;
  });
  return are_finite;
}

// Adds to `sum` the terms of one element of a transposed convolution, until the
// sum is NaN. `features` and `weight` point to the first filter of its group.
template <typename T>
LaneOf<T> SumTerms(const Slides& slides, const Box& position, LaneOf<T> sum,
                   int64_t filters, const T* features, Layout features_layout,
                   const T* weight, Layout weight_layout) {
  ForEachPhase(slides, position, [&](const Phases& phases) {
    ForEachTap(slides, phases, [&](int64_t, auto... numbers) {
      const T* feature = features;
      const T* tap = weight;
      for (int dim = 0; const int64_t number : {numbers...}) {
        const Phase& phase = phases[dim];
        const int64_t window = phase.origin + number * phase.dilation;
        if (phase.targets.count == 0 || window < 0 ||
            window >= features_layout.size(2 + dim))
          return;
        feature += window * features_layout.stride(2 + dim);
        tap += phase.taps[number] * weight_layout.stride(2 + dim++);
      }
      for (int64_t i = 0; i < filters && !__builtin_isnan(sum); ++i) {
        sum += LaneOf<T>{feature[i * features_layout.stride(1)]} *
               LaneOf<T>{tap[i * weight_layout.stride(0)]};
      }
    });
  });
  return sum;
}

// The phases multiply weights by zeros around the features, which the formula
// of a transposed convolution lacks. That matters only if a weight is not
// finite, and then this computes each NaN in the image again, by the formula.
// The weight has to be dense.
inline void CorrectStrayNans(Call call, const Slides& slides, int64_t groups,
                             Tensor image, Tensor features, Tensor weight,
                             Tensor bias) {
  VisitDtype<kFloats>(image.dtype(), [&]<typename T>() {
    const auto kernel = [=](Run run, View<T> image, View<const T> features,
                            View<const T> weight, View<const T> bias) {
      if (AreFinite(run, weight.data(), weight.numel())) return;
      const int64_t filters = weight.size(0) / groups;
      run.ForEach(image.rows(), image.size(4) * filters, [&](int64_t index) {
        const Row<T> row = image.row(index);
        const int64_t h = index % image.size(3);
        const int64_t d = index / image.size(3) % image.size(2);
        const int64_t plane = index / image.size(3) / image.size(2);
        const int64_t channel = plane % image.size(1);
        const int64_t filter = channel / weight.size(1) * filters;
        for (int64_t w = 0; w < image.size(4); ++w) {
          if (!__builtin_isnan(LaneOf<T>{row[w]})) continue;
          row[w] = SumTerms(slides, {{{d, d + 1}, {h, h + 1}, {w, w + 1}}},
                            bias ? LaneOf<T>{bias.row(0)[channel]} : 0, filters,
                            features.Slice(plane / image.size(1), 1) +
                                filter * features.stride(1),
                            features,
                            weight.Slice(filter, 1) +
                                channel % weight.size(1) * weight.stride(1),
                            weight);
        }
      });
    };
    Launch(call, kernel, Updates(image), Reads(features), Reads(weight),
           Reads(bias));
  });
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_TRANSPOSED_WEIGHTS_H_
