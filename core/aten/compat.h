// Every difference between the supported releases of PyTorch that C++ has to
// know. No other file may test TORCH_VERSION: give the difference a function or
// an alias here, and use that.

#ifndef CARDLESS_CORE_ATEN_COMPAT_H_
#define CARDLESS_CORE_ATEN_COMPAT_H_

#include <c10/core/StorageImpl.h>
#include <torch/csrc/api/include/torch/version.h>

namespace cardless::aten {

inline constexpr int kTorchVersion =
    100 * TORCH_VERSION_MAJOR + TORCH_VERSION_MINOR;
static_assert(kTorchVersion >= 213, "cardless needs PyTorch 2.13 or later.");

// Has PyTorch call `hook` once, before it next hands out a mutable pointer into
// `storage`. A storage that has such a hook already keeps it. Not thread-safe.
inline void HookNextPointerRequest(c10::StorageImpl& storage,
                                   void (*hook)(c10::StorageImpl*)) {
  if (!storage.has_materializer()) storage.set_materializer(hook);
}

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_COMPAT_H_
