// The host's side of a plan: the state behind the ABI's CardlessCall.

#ifndef CARDLESS_CORE_ATEN_PLUGIN_HOST_CALL_H_
#define CARDLESS_CORE_ATEN_PLUGIN_HOST_CALL_H_

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <forward_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/aten/plugin_host/plan_cache.h"
#include "core/aten/plugin_host/traits.h"
#include "core/launch/compile_mode.h"
#include "core/plugin/abi.h"
#include "sim/launch.h"
#include "sim/stream.h"

namespace cardless::aten {

// One overload of an operator, as the dispatcher calls it.
struct Form {
  std::string name;  // Such as "aten::add_".
  // For each result, the argument that has to receive it.
  std::vector<std::optional<Destination>> destinations;
  bool gives_only_a_bool = false;
  // A user's plan may keep state of its own, so only a built-in one is cached.
  bool is_built_in = false;
  Traits traits;
};

// This exception ends a plan whose call has to fall back to the CPU.
struct Declined {
  std::string reason;
};

}  // namespace cardless::aten

// The methods throw. The C functions of the host's table catch each exception,
// and store it in `error`.
struct CardlessCall {
 public:
  using Form = cardless::aten::Form;

  // `device` is the current one. On the meta device, nothing is launched.
  CardlessCall(const c10::FunctionSchema& schema, const Form& form,
               c10::ArrayRef<c10::IValue> arguments, c10::Device device);

  // Converts an argument to the ABI's value, which is valid for the call.
  // Throws Declined for an argument that the plugin cannot take.
  CardlessValue Box(const c10::IValue& value, bool is_dtype = false);

  const CardlessTensor* Destination(int32_t result);
  const CardlessTensor* Allocate(int32_t result, CardlessDtype dtype,
                                 int32_t rank, const int64_t* sizes,
                                 const int64_t* strides);
  const CardlessTensor* View(const CardlessTensor* base, int32_t rank,
                             const int64_t* sizes, const int64_t* strides,
                             int64_t offset);
  CardlessValue* NewList(int32_t count);
  void CheckApart(int32_t first);
  void SetResults(const CardlessValue* values, int32_t count);
  void Copy(const CardlessTensor* to, const CardlessTensor* from);
  void Map(const CardlessMap* given);
  void Reduce(const CardlessReduce* given);
  void Rows(const CardlessRows* given);
  void Contract(const CardlessContract* given);
  void Launch(const CardlessLaunch* given);
  void ReadCount(const CardlessTensor* count, int64_t upper_bound,
                 int64_t* value);
  void ReserveRandom(int64_t* seed, int64_t* offset);
  const CardlessValue* Invoke(const char* overload, const CardlessValue* values,
                              int32_t count, int32_t result_count);

  // Queues the launches that were held back. The plan has succeeded.
  void Commit();

  const std::string& name() const { return form_.name; }

  cardless::aten::Results results;
  // If this is set before the plan runs, the call fills it in.
  std::optional<cardless::aten::PlanLog> log;
  std::exception_ptr error;
  bool ran_generated_code = false;

 private:
  struct HeldCopy {
    at::Tensor to;
    at::Tensor from;
    bool non_blocking;
  };

  struct Handle : CardlessTensor {
    c10::MaybeOwned<at::Tensor> tensor;
    bool is_argument;  // It is also true for a view of an argument.
  };

  CardlessDtype DtypeOrDecline(at::ScalarType type) const;
  // Throws for a tensor of a storage dtype. An absent tensor passes.
  void CheckComputable(const CardlessTensor* tensor) const;
  const CardlessTensor* Wrap(c10::MaybeOwned<at::Tensor> tensor,
                             bool is_argument,
                             std::optional<CardlessDtype> shown = std::nullopt);
  const CardlessTensor* Adopt(at::TensorBase tensor);
  const CardlessTensor* WrapInvoked(const at::Tensor& result);
  static bool IsArgument(const CardlessTensor* handle);
  static const at::Tensor& Unwrap(const CardlessTensor* handle);
  // Throws for a CPU scalar, which only Map() can capture.
  const at::Tensor& OnDevice(const CardlessTensor* handle) const;
  static c10::IValue Unbox(const CardlessValue& value);
  static c10::IValue UnboxAs(const c10::Type& type, const CardlessValue& value);
  // Like Unbox(), but copies a result that is an argument, since only a view op
  // may alias its inputs.
  c10::IValue UnboxResult(const CardlessValue& value);

  const at::Tensor* DestinationTensor(size_t result) const;
  bool IsOut(const at::Tensor& tensor) const;
  bool OverlapsAnotherArgument(const at::Tensor& argument) const;
  void PrepareDestination(size_t result, at::IntArrayRef sizes,
                          at::ScalarType dtype) const;
  CardlessDtype CheckAccepted(const CardlessFormula& formula,
                              at::ScalarType type) const;

  // Each gives a pointwise launch its operands, and returns their common dtype.
  CardlessDtype SetOperands(const CardlessMap& map,
                            cardless::sim::Operands& operands);
  CardlessDtype SetPlainOperands(const CardlessMap& map,
                                 cardless::sim::Operands& operands);
  static bool IsPlain(const CardlessMap& map);
  static void AppendParameters(const CardlessMap& map, CardlessDtype common,
                               cardless::sim::Operands& operands);

  // A call that raises must have changed no argument. So from the first write
  // to an argument on, launches are held back until the plan has succeeded.
  void NoteWrite(const CardlessTensor* handle);
  void NoteWrite(const at::Tensor& argument);
  // Queues the held launches before the plan has ended, so that it can wait for
  // them or call another op. If they write an argument, a rehearsal first shows
  // that the rest of the plan succeeds.
  void CommitEarly();

  void CopyTensor(const at::Tensor& to, const at::Tensor& from,
                  bool non_blocking = true);
  // Submit() labels a kernel's launch with the operator's traits, and queues
  // it.
  void Submit(cardless::sim::Launch&& launch);
  void Queue(cardless::sim::Launch&& launch);
  // Notes that the plan has done something that a replay would leave out.
  void PreventReplay() {
    if (log) log->is_replayable = false;
  }

  const c10::FunctionSchema& schema_;
  const Form& form_;
  const c10::ArrayRef<c10::IValue> arguments_;
  const c10::Device device_;
  // These two are null on the meta device.
  cardless::sim::Stream* stream_ = nullptr;
  cardless::launch::Compiler* compiler_ = nullptr;
  at::Generator generator_;

  bool writes_argument_ = false;
  bool was_rehearsed_ = false;
  absl::InlinedVector<std::variant<cardless::sim::Launch, HeldCopy>, 1> held_;

  // Most calls fit the array, and so allocate nothing.
  std::array<Handle, 4> handles_;
  size_t handle_count_ = 0;
  std::forward_list<Handle> more_handles_;
  std::forward_list<std::vector<CardlessValue>> lists_;
  std::forward_list<std::vector<c10::IValue>> invoked_results_;
};

#endif  // CARDLESS_CORE_ATEN_PLUGIN_HOST_CALL_H_
