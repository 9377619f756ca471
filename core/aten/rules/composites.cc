#include "core/aten/rules/composites.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_map.h"
#include "core/aten/device/arguments.h"
#include "core/aten/rules/rules.h"

namespace cardless::aten {
namespace {

using c10::DispatchKey;

class RuledComposite final : public c10::OperatorKernel {
 public:
  explicit RuledComposite(DispatchKey composite) : composite_(composite) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet,
                  torch::jit::Stack* stack) {
    UnderRules(op.schema(), *stack,
               [&] { op.callBoxedForDispatchKey(composite_, *stack); });
  }

 private:
  const DispatchKey composite_;
};

// The registrations of each overload. Destroying one undoes it.
auto& Registrations() {
  static absl::NoDestructor<
      absl::node_hash_map<std::string, std::vector<torch::Library>>>
      registrations;
  return *registrations;
}

// Gives the key of the composite kernel that the dispatcher would choose.
std::optional<DispatchKey> CompositeKeyOf(const c10::OperatorHandle& op) {
  for (const DispatchKey key :
       {DispatchKey::CompositeExplicitAutogradNonFunctional,
        DispatchKey::CompositeExplicitAutograd,
        DispatchKey::CompositeImplicitAutograd}) {
    if (op.hasKernelForDispatchKey(key)) return key;
  }
  return std::nullopt;
}

// Gives the dispatch keys at which calls on the device reach the operator's
// composite kernel.
std::vector<DispatchKey> KeysOf(const c10::OperatorHandle& op,
                                DispatchKey composite) {
  if (op.hasKernelForDispatchKey(DispatchKey::PrivateUse1) ||
      op.hasTag(at::Tag::inplace_view)) {
    return {};
  }
  if (composite != DispatchKey::CompositeImplicitAutograd) {
    if (MakesView(op.schema())) return {};
    return {DispatchKey::PrivateUse1};
  }
  // Inference mode skips the first key. A kernel at the second alone would hide
  // the composite from autograd.
  return {DispatchKey::AutogradPrivateUse1, DispatchKey::PrivateUse1};
}

}  // namespace

void RuleComposites(const std::vector<std::string>& overloads) {
  for (const std::string& overload : overloads) {
    const auto op =
        c10::Dispatcher::singleton().findSchema(ParseName(overload));
    if (!op) continue;
    const std::optional<DispatchKey> composite = CompositeKeyOf(*op);
    if (!composite) continue;
    for (const DispatchKey key : KeysOf(*op, *composite)) {
      Registrations()[overload]
          .emplace_back(torch::Library::IMPL, NamespaceOf(overload), key,
                        __FILE__, __LINE__)
          .impl(overload.c_str(),
                torch::CppFunction::makeFromBoxedFunctor(
                    std::make_unique<RuledComposite>(*composite)));
    }
  }
}

bool IsRuledComposite(const std::string& overload) {
  return Registrations().contains(overload);
}

void ReleaseComposite(const std::string& overload) {
  Registrations().erase(overload);
}

}  // namespace cardless::aten
