// Sparse, nested and quantized tensors. Their memory is on the device, and
// whatever computes on them falls back.

#ifndef CARDLESS_CORE_ATEN_LAYOUTS_H_
#define CARDLESS_CORE_ATEN_LAYOUTS_H_

namespace cardless::aten {

void RegisterLayouts();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_LAYOUTS_H_
