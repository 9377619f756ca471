// Binds the registry's operators to PyTorch's dispatcher.

#ifndef CARDLESS_CORE_ATEN_DISPATCH_H_
#define CARDLESS_CORE_ATEN_DISPATCH_H_

#include <map>
#include <string>
#include <vector>

namespace cardless::aten {

// Each serves its overloads, and their in-place and `out=` forms.
void LoadPlugins(const std::vector<std::string>& files);

// The file that serves each overload that a plugin names.
std::map<std::string, std::string> PluginFiles();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_H_
