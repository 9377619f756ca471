// The device's launches in the traces of torch.profiler.

#ifndef CARDLESS_CORE_ATEN_PROFILING_PROFILER_H_
#define CARDLESS_CORE_ATEN_PROFILING_PROFILER_H_

namespace cardless::aten {

void RegisterProfiler();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PROFILING_PROFILER_H_
