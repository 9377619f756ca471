// The units in which grid_sample steps through the channels: one by one, or in
// bundles that fill a vector. A unit's `Value` holds one pixel of its channels.

#ifndef CARDLESS_OPS_ATEN_RESAMPLING_CHANNEL_UNITS_H_
#define CARDLESS_OPS_ATEN_RESAMPLING_CHANNEL_UNITS_H_

#include <algorithm>
#include <cstdint>

#include "core/plugin/kernel.h"
#include "ops/lib/common/tiles.h"

namespace cardless {
inline namespace CARDLESS_ISA {

template <typename T>
T* ChannelOf(View<T> tensor, int64_t sample, int64_t channel) {
  return tensor.data() + sample * tensor.stride(0) + channel * tensor.stride(1);
}

// Works in the tensors' own memory, and ignores the buffers that it is given.
template <typename T>
class OneChannel {
 public:
  using Value = T;
  static constexpr int kChannels = 1;

  // Gives access to the pixels of `images`.
  OneChannel(Run, View<const T> images) : images_(images) {}
  const T* Pixels(int64_t sample, int64_t channel) const {
    return ChannelOf(images_, sample, channel);
  }

  // Read() and Write() take `count` adjacent pixels of the unit that begins
  // with `channel`. In that channel they start at `first`.
  static const T* Read(Layout, int64_t /*channel*/, const T* first,
                       int64_t /*count*/, T* /*buffer*/) {
    return first;
  }
  // Calls `fill(values)`, and stores the values.
  static void Write(Layout, int64_t /*channel*/, T* first, int64_t /*count*/,
                    T* /*buffer*/, auto fill) {
    fill(first);
  }

  // Returns `value`, with 0 in place of the channels that the tensor lacks.
  static T Trimmed(Layout, int64_t /*channel*/, T value) { return value; }
  static T Total(T value) { return value; }

 private:
  View<const T> images_;
};

// Has the interface of OneChannel. The tensors have to be contiguous, and a
// buffer has room for at least kChannels values.
template <typename T>
class ChannelBundle {
 public:
  using Value = Register<T>;
  static constexpr int kChannels = kLanesFor<T>;

  ChannelBundle(Run run, View<const T> images)
      : bundles_((images.size(1) + kChannels - 1) / kChannels),
        area_(images.sizes().From(2).Product()),
        room_(std::max<int64_t>(area_, kChannels)),
        pixels_(run.Scratch<Value>(images.size(0) * bundles_ * room_)) {
    run.ForEach(images.size(0) * bundles_, kChannels * area_, [&](int64_t i) {
      const int64_t channel = i % bundles_ * kChannels;
      Read(images, channel, ChannelOf(images, i / bundles_, channel), area_,
           pixels_ + i * room_);
    });
  }

  const Value* Pixels(int64_t sample, int64_t channel) const {
    return pixels_ + (sample * bundles_ + channel / kChannels) * room_;
  }

  static const Value* Read(Layout tensor, int64_t channel, const T* first,
                           int64_t count, Value* buffer) {
    RowsOf(tensor, channel, first).Load(buffer, count);
    return buffer;
  }

  static void Write(Layout tensor, int64_t channel, T* first, int64_t count,
                    Value* buffer, auto fill) {
    fill(buffer);
    RowsOf(tensor, channel, first).Store(buffer, count);
  }

  static Value Trimmed(Layout tensor, int64_t channel, Value value) {
    const auto count = static_cast<BitsOf<T>>(CountFrom(tensor, channel));
    return LaneIndices<BitsOf<T>>() < count ? value : Value{};
  }

  static T Total(Value value) {
    return FoldLanes(value, [](Value a, Value b) { return a + b; });
  }

 private:
  static int64_t CountFrom(Layout tensor, int64_t channel) {
    return std::min<int64_t>(kChannels, tensor.size(1) - channel);
  }

  template <typename Element>
  static RowBundle<Element> RowsOf(Layout tensor, int64_t channel,
                                   Element* first) {
    return {first, tensor.stride(1), CountFrom(tensor, channel)};
  }

  int64_t bundles_;
  int64_t area_;
  int64_t room_;
  Value* pixels_;
};

}  // namespace CARDLESS_ISA
}  // namespace cardless

#endif  // CARDLESS_OPS_ATEN_RESAMPLING_CHANNEL_UNITS_H_
