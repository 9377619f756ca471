// Sparse, nested and quantized tensors keep their memory on the device, and any
// op that computes on them falls back to the CPU.

#ifndef CARDLESS_CORE_ATEN_FALLBACK_LAYOUTS_H_
#define CARDLESS_CORE_ATEN_FALLBACK_LAYOUTS_H_

#include <vector>

namespace c10 {
class OperatorHandle;
}

namespace cardless::aten {

void RegisterLayouts(const std::vector<c10::OperatorHandle>& ops);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_FALLBACK_LAYOUTS_H_
