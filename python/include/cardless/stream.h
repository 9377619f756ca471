// The card's streams, with the members that both vendors' classes have.

#ifndef CARDLESS_STREAM_H_
#define CARDLESS_STREAM_H_

#include <c10/core/Device.h>
#include <c10/core/Stream.h>
#include <c10/util/Exception.h>

#include <cstddef>
#include <functional>
#include <ostream>

#include "cardless/device.h"

namespace cardless::extension {

// A stream's address, which equals its `native_handle` in Python.
using StreamHandle = void*;

class Stream {
 public:
  enum Unchecked { UNCHECKED };

  explicit Stream(c10::Stream stream) : stream_(stream) { Checked(device()); }
  Stream(Unchecked, c10::Stream stream) : stream_(stream) {}

  // The conversion is implicit, as it is in the vendors' classes.
  operator c10::Stream() const { return stream_; }
  operator StreamHandle() const { return stream(); }

  bool operator==(const Stream& other) const {
    return stream_ == other.stream_;
  }
  bool operator!=(const Stream& other) const {
    return stream_ != other.stream_;
  }

  c10::Stream unwrap() const { return stream_; }
  c10::StreamId id() const { return stream_.id(); }
  c10::Device device() const { return stream_.device(); }
  c10::DeviceIndex device_index() const { return stream_.device_index(); }
  c10::DeviceType device_type() const { return stream_.device_type(); }

  // Ascend's argument says whether to drain its task queue, which is not
  // simulated.
  StreamHandle stream(bool /*need_empty*/ = true) const {
    return Card().StreamHandle(stream_);
  }

  bool query() const { return stream_.query(); }
  void synchronize() const { stream_.synchronize(); }

  c10::StreamData3 pack3() const { return stream_.pack3(); }
  static Stream unpack3(c10::StreamId id, c10::DeviceIndex index,
                        c10::DeviceType type) {
    return Stream(c10::Stream::unpack3(id, index, type));
  }

  friend std::ostream& operator<<(std::ostream& out, const Stream& stream) {
    return out << stream.stream_;
  }

 private:
  c10::Stream stream_;
};

inline Stream CurrentStream(c10::DeviceIndex index = -1) {
  return Stream(Card().getStream(DeviceAt(index)));
}

inline Stream DefaultStream(c10::DeviceIndex index = -1) {
  return Stream(Card().getDefaultStream(DeviceAt(index)));
}

inline void SetCurrentStream(Stream stream) { Card().exchangeStream(stream); }

// A null handle means the current device's default stream.
inline Stream StreamOf(StreamHandle handle) {
  if (handle == nullptr) return DefaultStream();
  if (const Stream current = CurrentStream(); current.stream() == handle)
    return current;
  for (c10::DeviceIndex index = 0; index < common::device_count(); ++index) {
    try {
      for (c10::StreamId id = 0;; ++id) {
        const Stream stream = Stream::unpack3(id, index, kDeviceType);
        if (stream.stream() == handle) return stream;
      }
    } catch (const c10::Error&) {
      // The id is past the device's last. c10 has no call that counts streams.
    }
  }
  TORCH_CHECK(false, handle, " is not the address of a stream.");
}

namespace common {

inline Stream getStreamFromPool(int priority, c10::DeviceIndex index = -1) {
  return Stream(Card().getNewStream(DeviceAt(index), priority));
}

inline Stream getStreamFromPool(bool is_high_priority = false,
                                c10::DeviceIndex index = -1) {
  return getStreamFromPool(is_high_priority ? -1 : 0, index);
}

inline Stream getStreamFromExternal(StreamHandle handle,
                                    c10::DeviceIndex index) {
  const Stream stream =
      handle == nullptr ? DefaultStream(index) : StreamOf(handle);
  TORCH_CHECK(stream.device() == DeviceAt(index), stream, " is not on ",
              DeviceAt(index), ".");
  return stream;
}

inline void stream_synchronize(StreamHandle handle) {
  StreamOf(handle).synchronize();
}

}  // namespace common
}  // namespace cardless::extension

template <>
struct std::hash<cardless::extension::Stream> {
  size_t operator()(const cardless::extension::Stream& stream) const noexcept {
    return std::hash<c10::Stream>()(stream.unwrap());
  }
};

#endif  // CARDLESS_STREAM_H_
