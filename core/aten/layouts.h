// Sparse, nested and quantized tensors. Their memory is on the device, and
// whatever computes on them falls back.

#ifndef CARDLESS_CORE_ATEN_LAYOUTS_H_
#define CARDLESS_CORE_ATEN_LAYOUTS_H_

#include <vector>

namespace c10 {
class OperatorHandle;
}

namespace cardless::aten {

void RegisterLayouts(const std::vector<c10::OperatorHandle>& ops);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_LAYOUTS_H_
