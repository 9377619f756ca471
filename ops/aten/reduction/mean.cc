#include <optional>

#include "core/plugin/dims.h"
#include "core/plugin/reduction.h"

namespace cardless {
namespace {

struct Mean {
  static constexpr auto kOp = "aten::mean.dim";
  static Tensor Plan(Call call, Tensor self, const Shape& dims, bool keepdim,
                     std::optional<Dtype> dtype) {
    call.Check(IsFloat(dtype.value_or(self.dtype())),
               "could not infer output dtype. Input dtype must be either a "
               "floating point or complex dtype. Got: ",
               dtype.value_or(self.dtype()));
    const ReducedDims reduced(call, self, dims, keepdim);
    return reduced.Apply<Average>(RequestedDtype(call, dtype, self.dtype()),
                                  reduced.count());
  }
};

}  // namespace

CARDLESS_EXPORT(Mean);

}  // namespace cardless
