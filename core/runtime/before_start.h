// Work that is put off until the device starts, which many processes never do.

#ifndef CARDLESS_CORE_RUNTIME_BEFORE_START_H_
#define CARDLESS_CORE_RUNTIME_BEFORE_START_H_

#include <functional>

namespace cardless::runtime {

// Has Runtime::Start() do `work` once, before any thread can use the device.
// It may be called only while the device is being registered.
void BeforeStart(std::function<void()> work);

}  // namespace cardless::runtime

#endif  // CARDLESS_CORE_RUNTIME_BEFORE_START_H_
