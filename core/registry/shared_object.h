#ifndef CARDLESS_CORE_REGISTRY_SHARED_OBJECT_H_
#define CARDLESS_CORE_REGISTRY_SHARED_OBJECT_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace cardless::registry {

// Whether `file` is a whole shared object for this machine that exports
// `symbol`. This comes before dlopen(), which dies of SIGBUS on a truncated
// file, and would run the constructors of any other library.
absl::Status CheckSharedObject(const std::string& file,
                               std::string_view symbol);

}  // namespace cardless::registry

#endif  // CARDLESS_CORE_REGISTRY_SHARED_OBJECT_H_
