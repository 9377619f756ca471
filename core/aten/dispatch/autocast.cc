#include "core/aten/dispatch/autocast.h"

#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/aten/device/arguments.h"
#include "core/aten/device/device.h"
#include "core/aten/device/library.h"

namespace cardless::aten {
namespace {

constexpr c10::DispatchKey kKey = c10::DispatchKey::AutocastPrivateUse1;

class AutocastKernel final : public c10::OperatorKernel {
 public:
  explicit AutocastKernel(AutocastPolicy policy) : policy_(policy) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet,
                  torch::jit::Stack* stack) const {
    const c10::FunctionSchema& schema = op.schema();
    TORCH_CHECK(policy_ != AutocastPolicy::kUnsafe, schema.name(),
                " is unsafe to autocast. Use its form with logits, or turn "
                "autocast off around it.");
    const c10::impl::ExcludeDispatchKeyGuard below_autocast(kKey);
    const auto arguments = std::span(*stack).last(schema.arguments().size());
    const std::optional<at::ScalarType> restored = RestoredType(arguments);
    if (policy_ == AutocastPolicy::kFloat32Result) {
      c10::IValue& dtype =
          arguments[schema.argumentIndexWithName("dtype").value_or(0)];
      if (dtype.isNone() &&
          at::autocast::is_eligible(arguments[0].toTensor(), kDeviceType))
        dtype = at::kFloat;
    } else {
      const at::ScalarType type = TargetType(arguments);
      for (c10::IValue& argument : arguments) {
        argument = MapTensors(argument, [&](const at::Tensor& tensor) {
          return at::autocast::cached_cast(type, tensor, kDeviceType);
        });
      }
    }
    op.callBoxed(stack);
    if (!restored) return;
    for (c10::IValue& result :
         std::span(*stack).last(schema.returns().size())) {
      result = MapTensors(result, [&](const at::Tensor& tensor) {
        return tensor.is_floating_point() ? tensor.to(*restored) : tensor;
      });
    }
  }

 private:
  std::optional<at::ScalarType> RestoredType(
      std::span<c10::IValue> arguments) const {
    if (policy_ != AutocastPolicy::kFloat32Inside) return std::nullopt;
    return arguments[0].toTensor().scalar_type();
  }

  at::ScalarType TargetType(std::span<c10::IValue> arguments) const {
    if (policy_ == AutocastPolicy::kFloat32 ||
        policy_ == AutocastPolicy::kFloat32Inside) {
      return at::kFloat;
    }
    at::ScalarType type = at::autocast::get_autocast_dtype(kDeviceType);
    if (policy_ == AutocastPolicy::kLower) return type;
    for (const c10::IValue& argument : arguments) {
      if (argument.isTensor() && argument.toTensor().defined()) {
        type = at::autocast::prioritize(type, argument.toTensor(), kDeviceType);
      }
    }
    return type;
  }

  AutocastPolicy policy_;
};

}  // namespace

void RegisterAutocast(AutocastPolicy policy,
                      const std::vector<std::string>& overloads) {
  for (const std::string& overload : overloads) {
    NewLibrary(std::string(ParseName(overload).getNamespace().value_or("aten")),
               kKey)
        .impl(overload.c_str(), torch::CppFunction::makeFromBoxedFunctor(
                                    std::make_unique<AutocastKernel>(policy)));
  }
}

}  // namespace cardless::aten
