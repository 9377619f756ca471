// The device's launches in the traces of torch.profiler.

#ifndef CARDLESS_CORE_ATEN_PROFILER_H_
#define CARDLESS_CORE_ATEN_PROFILER_H_

#include <cstdint>

namespace cardless::aten {

void RegisterProfiler();

// Ties the launch that this thread is queuing to its op. Gives the launch's
// `correlation`, which is 0 unless a profile is being taken.
uint64_t CorrelateLaunch();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PROFILER_H_
