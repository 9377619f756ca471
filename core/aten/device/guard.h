#ifndef CARDLESS_CORE_ATEN_DEVICE_GUARD_H_
#define CARDLESS_CORE_ATEN_DEVICE_GUARD_H_

namespace cardless::aten {

// Gives libtorch's generic code access to devices, streams and events.
void RegisterGuard();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_GUARD_H_
