// The one autograd kernel that serves every plugin's backward.

#ifndef CARDLESS_CORE_ATEN_DISPATCH_AUTOGRAD_H_
#define CARDLESS_CORE_ATEN_DISPATCH_AUTOGRAD_H_

#include <memory>
#include <string>

#include "core/aten/dispatch/derivative.h"

namespace cardless::aten {

// Sets the backward of the overload `name` on the device. Null restores the
// gradient that it had without a plugin's.
void SetDerivative(const std::string& name,
                   std::shared_ptr<const Derivative> derivative);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_AUTOGRAD_H_
