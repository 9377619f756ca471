#ifndef CARDLESS_CORE_ATEN_FOREACH_H_
#define CARDLESS_CORE_ATEN_FOREACH_H_

#include <vector>

namespace c10 {
class OperatorHandle;
}  // namespace c10
namespace torch {
class Library;
}  // namespace torch

namespace cardless::aten {

// The `_foreach_` form of an op calls its plugin for each tensor, and counts
// once.
void RegisterForeachForms(torch::Library& aten,
                          const std::vector<c10::OperatorHandle>& ops);

// From now on autograd sees those calls, and so a plugin's own backward.
// PyTorch's formulas for the whole list would pass it by.
void DifferentiateForeachByTensor();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_FOREACH_H_
