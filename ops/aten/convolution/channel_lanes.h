// Moves elements between a tensor and vectors whose lanes are adjacent
// channels, whether the tensor is channels-last or holds a plane for each
// channel.

#ifndef CARDLESS_OPS_ATEN_CONVOLUTION_CHANNEL_LANES_H_
#define CARDLESS_OPS_ATEN_CONVOLUTION_CHANNEL_LANES_H_

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "core/plugin/kernel.h"
#include "core/plugin/simd/memory.h"

namespace cardless {
inline namespace CARDLESS_ISA {

// A run of evenly spaced positions in a block of up to kLanesFor<T> channels.
// One of the two strides has to be 1, unless the run has one position.
template <typename T>
struct ChannelRun {
  using Element = std::remove_const_t<T>;
  using Vector = RegisterFor<Element>;
  static constexpr int kLanes = kLanesFor<Element>;

  // Calls `take(vector)` for each position. Lanes without a channel are zero.
  [[gnu::always_inline]] void Read(auto take) const {
    if (channel_stride == 1) {
      for (int64_t i = 0; i < count; ++i)
        take(LoadLanes(data + i * stride, channels));
      return;
    }
    ForEachSquare([&](T* plane, int positions) __attribute__((always_inline)) {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i, plane += channel_stride)
        square[i] = i < channels ? LoadLanes(plane, positions) : Vector{};
      TransposeSquare(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i) {
        if (i < positions) take(square[i]);
      }
    });
  }

  // Stores one of `vectors` at each position.
  void Write(const Vector* vectors) const {
    const ChannelRun run = *this;  // A store could otherwise change the fields.
    if (channel_stride == 1) {
      for (int64_t i = 0; i < run.count; ++i)
        StoreLanes(run.data + i * run.stride, vectors[i], run.channels);
      return;
    }
    ForEachSquare([&](T* plane, int positions) __attribute__((always_inline)) {
      Vector square[kLanes];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i)
        square[i] = i < positions ? vectors[i] : Vector{};
      vectors += positions;
      TransposeSquare(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes; ++i, plane += run.channel_stride) {
        if (i < run.channels) StoreLanes(plane, square[i], positions);
      }
    });
  }

  [[gnu::always_inline]] void ForEachSquare(auto visit) const {
    int64_t at = 0;
    for (; at + kLanes <= count; at += kLanes) visit(data + at, kLanes);
    if (at < count) visit(data + at, static_cast<int>(count - at));
  }

  T* data;
  int64_t channel_stride;
  int channels;
  int64_t stride;
  int64_t count;
};

template <typename T>
int64_t BlocksOf(int64_t channels) {
  return (channels + kLanesFor<T> - 1) / kLanesFor<T>;
}

// Returns how many of the channels lie in a block.
template <typename T>
int ChannelsIn(int64_t block, int64_t channels) {
  return static_cast<int>(
      std::min<int64_t>(kLanesFor<T>, channels - block * kLanesFor<T>));
}

// Returns the contiguous rows of a matrix that belong to a block, as channels.
template <typename T>
ChannelRun<T> BlockOfRows(T* matrix, int64_t rows, int64_t columns,
                          int64_t block) {
  return {matrix + block * ChannelRun<T>::kLanes * columns, columns,
          ChannelsIn<std::remove_const_t<T>>(block, rows), 1, columns};
}

// Returns `tensor` if it is contiguous, and otherwise a contiguous copy.
inline Tensor Contiguous(Call call, Tensor tensor) {
  return !tensor || tensor.is_contiguous()
             ? tensor
             : call.Reshape(tensor, tensor.sizes());
}

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_CONVOLUTION_CHANNEL_LANES_H_
