// The vendors' libraries of device functions, which `tl.extra.libdevice` calls
// by symbol.

#ifndef CARDLESS_CORE_TRITON_LIBDEVICE_H_
#define CARDLESS_CORE_TRITON_LIBDEVICE_H_

#include <string_view>

#include "core/triton/graph.h"

namespace cardless::triton {

// `symbol` is like "__hmf_tanh_fp32" or "__nv_fast_expf", and the result has
// `dtype`.
Tile CallLibdevice(Graph& graph, std::string_view symbol, Tiles inputs,
                   Dtype dtype);

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_LIBDEVICE_H_
