// A rehearsal runs an operator's plan on meta tensors. It launches nothing, but
// raises what the call would raise, and shows the layouts of the results and
// what the call would do to its arguments.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_REHEARSAL_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_REHEARSAL_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

#include <cstddef>
#include <optional>
#include <vector>

namespace cardless::aten {

struct Rehearsal {
  std::vector<c10::IValue> results;
  std::vector<size_t> written_arguments;
  bool draws = false;  // Whether it takes numbers from a generator.
};

// `schema` is that of an overload that a plugin serves. Only the layouts of the
// tensors in `arguments` matter. Gives nothing if the plan cannot finish
// without values, or leaves the call to the CPU.
std::optional<Rehearsal> Rehearse(const c10::FunctionSchema& schema,
                                  c10::ArrayRef<c10::IValue> arguments);

// A plan reports its writes and draws to this thread's rehearsal, if there is
// one.
bool IsRehearsing();
void RehearseWrite(const at::Tensor& tensor);
void RehearseDraw();

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_REHEARSAL_H_
