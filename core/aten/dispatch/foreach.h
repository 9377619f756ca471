#ifndef CARDLESS_CORE_ATEN_DISPATCH_FOREACH_H_
#define CARDLESS_CORE_ATEN_DISPATCH_FOREACH_H_

#include <vector>

namespace c10 {
class OperatorHandle;
}  // namespace c10
namespace torch {
class Library;
}  // namespace torch

namespace cardless::aten {

// Has each `_foreach_` op call the plugin for each tensor, and count as one
// call in the statistics.
void RegisterForeachForms(torch::Library& aten,
                          const std::vector<c10::OperatorHandle>& ops);

// From now on, autograd sees a `_foreach_` op as one call for each tensor.
// PyTorch's formula for the whole list would bypass a plugin's own backward.
void DifferentiateForeachByTensor();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_FOREACH_H_
