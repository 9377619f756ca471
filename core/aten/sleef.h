// The SLEEF that comes with libtorch. Only for a CPU with AVX2.

#ifndef CARDLESS_CORE_ATEN_SLEEF_H_
#define CARDLESS_CORE_ATEN_SLEEF_H_

#include "core/plugin/ir.h"

namespace cardless::aten {

// Null for a function that SLEEF lacks.
CardlessLaneFunction FindInSleef(CardlessFunction function, CardlessDtype type);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_SLEEF_H_
