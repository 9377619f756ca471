// Binds the registry's operators to PyTorch's dispatcher. The caller serialises
// these calls, as Python's lock does.

#ifndef CARDLESS_CORE_ATEN_DISPATCH_H_
#define CARDLESS_CORE_ATEN_DISPATCH_H_

#include <map>
#include <string>
#include <vector>

#include "core/registry/registry.h"

namespace cardless::aten {

// Each file serves its overloads, and their in-place and `out=` forms, or else
// changes nothing. Returns a message for each that was refused.
std::vector<std::string> LoadPlugins(const std::vector<std::string>& files,
                                     registry::Origin origin);

// The plugin behind each overload and form.
std::map<std::string, const registry::Plugin*> ServedForms();

// The schema that a new plugin for `name` would serve. Throws if it cannot.
std::string CheckServable(const std::string& name, const char* signature);

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_H_
