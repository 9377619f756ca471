// Binds the registry's operators to PyTorch's dispatcher. These functions are
// not thread-safe: callers hold Python's GIL.

#ifndef CARDLESS_CORE_ATEN_DISPATCH_DISPATCH_H_
#define CARDLESS_CORE_ATEN_DISPATCH_DISPATCH_H_

#include <ATen/core/operator_name.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/registry/registry.h"

namespace cardless::aten {

// Each file either serves all its overloads and their in-place and `out=`
// variants, or changes nothing. Returns a message for each file that was
// refused.
std::vector<std::string> LoadPlugins(const std::vector<std::string>& files);

// Does the same for the built-in plugins, from the text of their index in
// `folder`. It leaves out those in the subfolders `skipped`. No file is opened
// before one of its operators is called.
std::vector<std::string> DeclareBuiltInPlugins(
    const std::string& folder, std::string_view index,
    const std::vector<std::string>& skipped);

// Gives the plugin behind each overload and variant.
std::map<std::string, const registry::Plugin*> ServedForms();

// Gives the schema that a new plugin for `name` would serve. Throws if no
// plugin can serve it.
std::string CheckServable(const std::string& name, const char* signature);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_DISPATCH_H_
