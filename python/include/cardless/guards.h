// c10's device and stream guards, specialised for the card. They take a bare
// device index, and return the card's own stream class.

#ifndef CARDLESS_GUARDS_H_
#define CARDLESS_GUARDS_H_

#include <c10/core/Device.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ArrayRef.h>

#include <optional>
#include <vector>

#include "cardless/device.h"
#include "cardless/stream.h"

namespace cardless::extension {

struct DeviceGuard : c10::DeviceGuard {
  explicit DeviceGuard(c10::Device device)
      : c10::DeviceGuard(Checked(device)) {}
  explicit DeviceGuard(c10::DeviceIndex index)
      : c10::DeviceGuard(DeviceAt(index)) {}

  void set_device(c10::Device device) { reset_device(Checked(device)); }
};

// c10's optional device guard has no `reset`, which the vendors' guards have.
class OptionalDeviceGuard {
 public:
  OptionalDeviceGuard() = default;
  explicit OptionalDeviceGuard(std::optional<c10::Device> device) {
    if (device) set_device(*device);
  }
  explicit OptionalDeviceGuard(std::optional<c10::DeviceIndex> index) {
    if (index) set_index(*index);
  }

  void set_device(c10::Device device) {
    if (guard_) {
      guard_->set_device(device);
    } else {
      guard_.emplace(device);
    }
  }
  void reset_device(c10::Device device) { set_device(device); }
  void set_index(c10::DeviceIndex index) { set_device(DeviceAt(index)); }
  void reset() { guard_.reset(); }

  std::optional<c10::Device> original_device() const {
    return guard_ ? std::optional(guard_->original_device()) : std::nullopt;
  }
  std::optional<c10::Device> current_device() const {
    return guard_ ? std::optional(guard_->current_device()) : std::nullopt;
  }

 private:
  std::optional<DeviceGuard> guard_;
};

struct StreamGuard : c10::StreamGuard {
  explicit StreamGuard(c10::Stream stream) : c10::StreamGuard(Stream(stream)) {}

  Stream original_stream() const {
    return Stream(c10::StreamGuard::original_stream());
  }
  Stream current_stream() const {
    return Stream(c10::StreamGuard::current_stream());
  }
};

struct OptionalStreamGuard : c10::OptionalStreamGuard {
  using c10::OptionalStreamGuard::OptionalStreamGuard;
  explicit OptionalStreamGuard(Stream stream)
      : c10::OptionalStreamGuard(stream.unwrap()) {}

  std::optional<Stream> original_stream() const {
    return std::optional<Stream>(c10::OptionalStreamGuard::original_stream());
  }
  std::optional<Stream> current_stream() const {
    return std::optional<Stream>(c10::OptionalStreamGuard::current_stream());
  }
};

struct MultiStreamGuard : c10::MultiStreamGuard {
  explicit MultiStreamGuard(c10::ArrayRef<Stream> streams)
      : c10::MultiStreamGuard(
            std::vector<c10::Stream>(streams.begin(), streams.end())) {}
};

}  // namespace cardless::extension

#endif  // CARDLESS_GUARDS_H_
