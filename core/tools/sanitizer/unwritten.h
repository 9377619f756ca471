// Tracks unwritten values through kernels that know nothing of them. A launch
// that can read one is tried with several bit patterns in its place, and
// whatever differs between the trials depends on it. So a mask, an index or a
// length that keeps a kernel off such values is understood, whatever the op.

#ifndef CARDLESS_CORE_TOOLS_SANITIZER_UNWRITTEN_H_
#define CARDLESS_CORE_TOOLS_SANITIZER_UNWRITTEN_H_

#include <memory>
#include <vector>

#include "core/tools/sanitizer/shadow.h"
#include "sim/launch.h"

namespace cardless::tools::sanitizer {

// A shadow for each operand, or null where nothing has to be tracked.
using Shadows = std::vector<std::shared_ptr<Shadow>>;

// Wraps the launch's kernel in one that also keeps `shadows` up to date.
void FollowUnwritten(sim::Launch& launch, Shadows shadows, bool is_download);

}  // namespace cardless::tools::sanitizer

#endif  // CARDLESS_CORE_TOOLS_SANITIZER_UNWRITTEN_H_
