#ifndef CARDLESS_CORE_ATEN_DEVICE_MEMORY_STAT_H_
#define CARDLESS_CORE_ATEN_DEVICE_MEMORY_STAT_H_

#include <c10/core/CachingDeviceAllocator.h>

#include "sim/memory_report.h"

namespace cardless::aten {

// Converts a gauge to the statistic that PyTorch's allocators report.
inline c10::CachingAllocator::Stat ToStat(const sim::Gauge& gauge) {
  return {gauge.current, gauge.peak, gauge.added, gauge.removed};
}

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DEVICE_MEMORY_STAT_H_
