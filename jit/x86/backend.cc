#include "jit/x86/backend.h"

#include <memory>
#include <variant>

#include "jit/x86/emitters.h"

namespace cardless::jit {
namespace {

class X86Backend : public Backend {
 public:
  explicit X86Backend(CardlessFeatures features) : features_(features) {}

  CodeOrError Compile(const Source& source) const override {
    return std::visit(
        [&](const auto& kind) { return EmitX86(kind, features_); }, source);
  }

 private:
  const CardlessFeatures features_;
};

}  // namespace

std::unique_ptr<const Backend> NewX86Backend(CardlessFeatures features) {
  if ((features & kCardlessFeatureAvx2) == 0) return nullptr;
  return std::make_unique<X86Backend>(features);
}

}  // namespace cardless::jit
