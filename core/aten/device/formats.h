// Records which storages the card would keep in one of its internal, tiled
// formats.

#ifndef CARDLESS_CORE_ATEN_DEVICE_FORMATS_H_
#define CARDLESS_CORE_ATEN_DEVICE_FORMATS_H_

#include <c10/core/Storage.h>

namespace cardless::aten {

void SetTiled(const c10::Storage& storage, bool is_tiled);
bool IsTiled(const c10::Storage& storage);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_FORMATS_H_
