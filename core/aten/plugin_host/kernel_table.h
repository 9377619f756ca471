// Which plugin kernel serves each overload. Thread-safe.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_KERNEL_TABLE_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_KERNEL_TABLE_H_

#include <ATen/core/operator_name.h>

#include <map>
#include <string>

namespace cardless::aten {

class PluginKernel;

// The dispatcher owns `kernel`, and never destroys it.
void AddPluginKernel(const c10::OperatorName& name, PluginKernel& kernel);

// Null if no plugin serves the overload.
PluginKernel* FindPluginKernel(const c10::OperatorName& name);

// By overload, such as "aten::add.Tensor".
std::map<std::string, PluginKernel*> AllPluginKernels();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_KERNEL_TABLE_H_
