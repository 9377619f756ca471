#ifndef CARDLESS_CORE_LAUNCH_COPY_H_
#define CARDLESS_CORE_LAUNCH_COPY_H_

#include <cstdint>

#include "absl/status/status.h"
#include "core/launch/native.h"
#include "sim/launch.h"

namespace cardless::launch {

// Copies and casts. The launch's operands are the target and then the source,
// and are coalesced.
class CopyKernel : public sim::Kernel {
 public:
  explicit CopyKernel(const NativeKernels& native) : native_(native) {}

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override;

 private:
  void Transpose(const Grid& to, const Grid& from, int64_t rows,
                 int64_t columns) const;

  const NativeKernels& native_;
};

}  // namespace cardless::launch

#endif  // CARDLESS_CORE_LAUNCH_COPY_H_
