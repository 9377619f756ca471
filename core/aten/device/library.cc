#include "core/aten/device/library.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <deque>
#include <optional>
#include <string>
#include <utility>

#include "absl/base/no_destructor.h"

namespace cardless::aten {

torch::Library& NewLibrary(const std::string& name_space,
                           c10::DispatchKey key) {
  return *new torch::Library(torch::Library::IMPL, name_space, key, __FILE__,
                             __LINE__);
}

void RegisterKernel(const c10::OperatorName& name, c10::DispatchKey key,
                    c10::KernelFunction kernel) {
  static absl::NoDestructor<std::deque<c10::RegistrationHandleRAII>> handles;
  handles->push_back(c10::Dispatcher::singleton().registerImpl(
      name, key, std::move(kernel), /*cpp_signature=*/std::nullopt,
      /*inferred_function_schema=*/nullptr, "by cardless"));
}

}  // namespace cardless::aten
