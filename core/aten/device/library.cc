#include "core/aten/device/library.h"

#include <torch/library.h>

#include <string>

namespace cardless::aten {

torch::Library& NewLibrary(const std::string& name_space,
                           c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name_space, key, __FILE__,
                             __LINE__);
}

}  // namespace cardless::aten
