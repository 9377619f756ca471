#include "core/aten/plugin_host/kernel_table.h"

#include <map>
#include <string>

#include "absl/base/no_destructor.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

sim::Mutex mutex;

std::map<std::string, PluginKernel*>& Kernels()
    ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
  static absl::NoDestructor<std::map<std::string, PluginKernel*>> kernels;
  return *kernels;
}

}  // namespace

void AddPluginKernel(const c10::OperatorName& name, PluginKernel& kernel) {
  const sim::MutexLock lock(mutex);
  Kernels()[c10::toString(name)] = &kernel;
}

PluginKernel* FindPluginKernel(const c10::OperatorName& name) {
  const sim::MutexLock lock(mutex);
  const auto found = Kernels().find(c10::toString(name));
  return found == Kernels().end() ? nullptr : found->second;
}

std::map<std::string, PluginKernel*> AllPluginKernels() {
  const sim::MutexLock lock(mutex);
  return Kernels();
}

}  // namespace cardless::aten
