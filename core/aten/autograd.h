// The one autograd kernel that serves every plugin's backward.

#ifndef CARDLESS_CORE_ATEN_AUTOGRAD_H_
#define CARDLESS_CORE_ATEN_AUTOGRAD_H_

#include <memory>
#include <string>

#include "core/aten/derivative.h"

namespace cardless::aten {

// For the overload `name` on the device. Null gives it back the gradient that
// it had without a plugin's.
void SetDerivative(const std::string& name,
                   std::shared_ptr<const Derivative> derivative);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_AUTOGRAD_H_
