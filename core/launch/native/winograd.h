// The transforms of Winograd's F(4x4, 3x3), with a channel in each lane. The
// points are 0, infinity, and plus and minus kNear and kFar, which lose several
// times fewer digits than the textbook's 1 and 2.

#ifndef CARDLESS_CORE_LAUNCH_NATIVE_WINOGRAD_H_
#define CARDLESS_CORE_LAUNCH_NATIVE_WINOGRAD_H_

#include <array>
#include <cstdint>

#include "core/launch/native.h"
#include "core/plugin/lanes.h"

namespace cardless::launch {
inline namespace CARDLESS_ISA {

using Channels = Lanes<Simd, float>;
using Six = std::array<Channels, kWinogradSpan>;

inline constexpr int kChannelLanes = Simd::kLanes<float>;
inline constexpr double kNear = 0.625;
inline constexpr double kFar = 1.5;
inline constexpr double kNear2 = kNear * kNear;
inline constexpr double kFar2 = kFar * kFar;

inline Channels LoadChannels(const float* from) {
  return Channels::Wrap(Simd::Load<float>(from));
}

// Each transform is along one dimension, and takes its input from `at(i)`.
Six TransformTaps(auto at) {
  const Channels g0 = at(0);
  const Channels g1 = at(1);
  const Channels g2 = at(2);
  constexpr double kOverNear = 1 / (2 * kNear2 * (kNear2 - kFar2));
  constexpr double kOverFar = 1 / (2 * kFar2 * (kFar2 - kNear2));
  const Channels near = Fma(g2, kNear2, g0);
  const Channels far = Fma(g2, kFar2, g0);
  return {g0 * (1 / (kNear2 * kFar2)),       Fma(g1, kNear, near) * kOverNear,
          Fma(g1, -kNear, near) * kOverNear, Fma(g1, kFar, far) * kOverFar,
          Fma(g1, -kFar, far) * kOverFar,    g2};
}

Six TransformPixels(auto at) {
  const Six d = {at(0), at(1), at(2), at(3), at(4), at(5)};
  const Channels near_even = Fma(d[2], -kFar2, d[4]);
  const Channels near_odd = Fma(d[1], -kFar2, d[3]);
  const Channels far_even = Fma(d[2], -kNear2, d[4]);
  const Channels far_odd = Fma(d[1], -kNear2, d[3]);
  return {Fma(d[0], kNear2 * kFar2, Fma(d[2], -(kNear2 + kFar2), d[4])),
          Fma(near_odd, kNear, near_even),
          Fma(near_odd, -kNear, near_even),
          Fma(far_odd, kFar, far_even),
          Fma(far_odd, -kFar, far_even),
          Fma(d[1], kNear2 * kFar2, Fma(d[3], -(kNear2 + kFar2), d[5]))};
}

std::array<Channels, kWinogradTile> TransformSums(auto at) {
  const Six m = {at(0), at(1), at(2), at(3), at(4), at(5)};
  const Channels near_even = m[1] + m[2];
  const Channels near_odd = m[1] - m[2];
  const Channels far_even = m[3] + m[4];
  const Channels far_odd = m[3] - m[4];
  return {m[0] + near_even + far_even, Fma(near_odd, kNear, far_odd * kFar),
          Fma(near_even, kNear2, far_even * kFar2),
          Fma(near_odd, kNear2 * kNear, Fma(far_odd, kFar2 * kFar, m[5]))};
}

// Along both dimensions of a square of kFrom, from `load(y, x)` to
// `store(y, x, value)`.
template <int kFrom, int kTo>
void TransformSquare(auto transform, auto load, auto store) {
  Simd::Value<float> halfway[kTo][kFrom];
#pragma GCC unroll 6
  for (int x = 0; x < kFrom; ++x) {
    const auto column = transform([&](int y) { return load(y, x); });
#pragma GCC unroll 6
    for (int y = 0; y < kTo; ++y) halfway[y][x] = column[y].value();
  }
#pragma GCC unroll 6
  for (int y = 0; y < kTo; ++y) {
    const auto row =
        transform([&](int x) { return Channels::Wrap(halfway[y][x]); });
#pragma GCC unroll 6
    for (int x = 0; x < kTo; ++x) store(y, x, row[x]);
  }
}

template <int kFrom>
void ToPoints(Patch to, Patch from, int64_t channels, auto transform) {
  for (int64_t i = 0; i < channels; i += kChannelLanes) {
    TransformSquare<kFrom, kWinogradSpan>(
        transform,
        [&](int y, int x) { return LoadChannels(from.At(y, x) + i); },
        [&](int y, int x, Channels value) {
          Simd::Store(to.At(y, x) + i, value.value());
        });
  }
}

[[gnu::flatten]] inline void WinogradWeights(Patch to, Patch from,
                                             int64_t channels) {
  ToPoints<kWinogradTaps>(to, from, channels,
                          [](auto at) { return TransformTaps(at); });
}

[[gnu::flatten]] inline void WinogradInput(Patch to, Patch from,
                                           int64_t channels) {
  ToPoints<kWinogradSpan>(to, from, channels,
                          [](auto at) { return TransformPixels(at); });
}

[[gnu::flatten]] inline void WinogradOutput(Patch to, Patch from,
                                            const float* bias,
                                            int64_t channels) {
  for (int64_t i = 0; i < channels; i += kChannelLanes) {
    TransformSquare<kWinogradSpan, kWinogradTile>(
        [](auto at) { return TransformSums(at); },
        [&](int y, int x) { return LoadChannels(from.At(y, x) + i); },
        [&](int y, int x, Channels value) {
          Simd::Store(to.At(y, x) + i,
                      (value + LoadChannels(bias + i)).value());
        });
  }
}

}  // namespace CARDLESS_ISA
}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_NATIVE_WINOGRAD_H_
