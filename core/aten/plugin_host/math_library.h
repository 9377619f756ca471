// The maths functions that formulas call.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_MATH_LIBRARY_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_MATH_LIBRARY_H_

#include "core/plugin/ir.h"

namespace cardless::aten {

CardlessLaneFunction FindFunction(CardlessFunction function,
                                  CardlessDtype type);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_MATH_LIBRARY_H_
