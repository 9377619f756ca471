// Binds the registry's operators to PyTorch's dispatcher. The caller serialises
// these calls, as Python's lock does.

#ifndef CARDLESS_CORE_ATEN_DISPATCH_H_
#define CARDLESS_CORE_ATEN_DISPATCH_H_

#include <ATen/core/operator_name.h>

#include <map>
#include <string>
#include <vector>

#include "core/registry/registry.h"

namespace cardless::aten {

class PluginKernel;

// Each file serves its overloads, and their in-place and `out=` forms, or else
// changes nothing. Returns a message for each that was refused.
std::vector<std::string> LoadPlugins(const std::vector<std::string>& files,
                                     registry::Origin origin);

// The plugin behind each overload and form.
std::map<std::string, const registry::Plugin*> ServedForms();

// Null if no plugin serves the overload. Any thread may call this.
PluginKernel* FindPluginKernel(const c10::OperatorName& name);

// The schema that a new plugin for `name` would serve. Throws if it cannot.
std::string CheckServable(const std::string& name, const char* signature);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_H_
