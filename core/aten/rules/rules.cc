#include "core/aten/rules/rules.h"

#include <ATen/core/Tensor.h>

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "core/aten/device/arguments.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/formats.h"
#include "core/aten/device/waits.h"

namespace cardless::aten {
namespace {

using c10::DispatchKey;

constexpr size_t kMostRemembered = 1 << 16;

Judge installed = nullptr;
// This is part of each verdict's key, so advancing it retires all verdicts.
std::atomic<uint64_t> epoch = 0;
thread_local bool rules_lifted = false;
thread_local std::string_view within;

// A tensor that is not plain wraps other tensors, and the rules see those once
// they are unwrapped.
bool IsPlain(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kWrappers =
      c10::python_ks | c10::functorch_transforms_ks |
      c10::DispatchKeySet(DispatchKey::Functionalize);
  const c10::DispatchKeySet keys = tensor.key_set();
  return keys.has(DispatchKey::Dense) && !keys.has_any(kWrappers) &&
         !tensor.is_meta();
}

// A hash of everything that a verdict may depend on.
class Signature {
 public:
  Signature(const c10::FunctionSchema& schema,
            std::span<const c10::IValue> arguments, bool is_sized)
      : is_sized_(is_sized) {
    Mix(reinterpret_cast<uintptr_t>(&schema) + uintptr_t{is_sized});
    for (size_t i = 0; i < arguments.size(); ++i) {
      Add(arguments[i]);
      // A dtype or a memory format travels as an integer.
      if (arguments[i].isInt() && IsEnumerated(schema.arguments()[i]))
        Mix(arguments[i].toInt());
    }
  }

  bool is_plain() const { return is_plain_; }
  uint64_t In(const Circumstances& now) const {
    Signature whole = *this;
    whole.Mix(reinterpret_cast<uintptr_t>(now.within.data()));
    whole.Mix(epoch.load(std::memory_order_relaxed) << 2 |
              uint64_t{now.is_capturing} << 1 | uint64_t{now.jit});
    return whole.hash_;
  }

 private:
  static bool IsEnumerated(const c10::Argument& argument) {
    const c10::Type* type = argument.real_type().get();
    if (type->kind() == c10::TypeKind::OptionalType)
      type = type->containedTypes()[0].get();
    return type->kind() == c10::TypeKind::ScalarTypeType ||
           type->kind() == c10::TypeKind::MemoryFormatType;
  }

  void Mix(uint64_t word) {
    hash_ = (std::rotl(hash_, 29) + word + 1) * 0x9E3779B97F4A7C15;
  }

  void Add(const at::Tensor& tensor) {
    if (!tensor.defined()) return Mix(0);
    if (!IsPlain(tensor)) return void(is_plain_ = false);
    // A wrapped Python number takes part in type promotion differently.
    const bool is_number = tensor.unsafeGetTensorImpl()->is_wrapped_number();
    Mix(static_cast<uint64_t>(tensor.scalar_type()) << 32 | tensor.dim() << 5 |
        uint64_t{IsTransposed(tensor)} << 4 | uint64_t{is_number} << 3 |
        uint64_t{tensor.is_contiguous()} << 2 | uint64_t{tensor.is_cpu()} << 1 |
        1);
    if (const auto format = FormatOf(tensor))
      Mix(absl::HashOf(format->name, format->sizes));
    if (!is_sized_) return;
    for (const int64_t size : tensor.sizes()) Mix(size);
  }

  void Add(const c10::IValue& value) {
    if (value.isTensor()) {
      Add(value.toTensor());
    } else if (value.isInt()) {
      Mix(-2);
      if (is_sized_) Mix(value.toInt());
    } else if (value.isDouble()) {
      Mix(-3);
      if (is_sized_) Mix(std::bit_cast<uint64_t>(value.toDouble()));
    } else if (value.isBool()) {
      Mix(value.toBool() ? -4 : -5);
    } else if (value.isDevice()) {
      Mix(static_cast<uint64_t>(value.toDevice().type()));
    } else if (value.isString()) {
      Mix(absl::HashOf(value.toStringView()));
    } else if (value.isList()) {
      for (const c10::IValue& item : value.toListRef()) Add(item);
      Mix(-6);
    } else {
      is_plain_ &= !value.isSymInt();
      Mix(value.isNone() ? -7 : -8);
    }
  }

  const bool is_sized_;
  bool is_plain_ = true;
  uint64_t hash_ = 0;
};

bool AreOff(const runtime::Runtime* runtime) {
  return runtime != nullptr &&
         runtime->settings().rules == runtime::Rules::kOff;
}

// Gives the remembered verdict, or else asks the judge.
Verdict Decide(const c10::FunctionSchema& schema,
               std::span<const c10::IValue> arguments, const Signature& kind) {
  const Circumstances now = {
      .jit = Runtime().compile_mode() == launch::CompileMode::kJit,
      .is_capturing = GraphCapture::IsAnyUnderWay() &&
                      GraphCapture::Of(CurrentStream(-1)) != nullptr,
      .within = within};
  thread_local absl::flat_hash_map<uint64_t, Verdict> verdicts;
  const uint64_t coarse = kind.In(now);
  if (const auto known = verdicts.find(coarse); known != verdicts.end())
    return known->second;
  const uint64_t exact =
      Signature(schema, arguments, /*is_sized=*/true).In(now);
  if (const auto same = verdicts.find(exact); same != verdicts.end())
    return same->second;

  const LiftedRules lifted;
  Verdict verdict = installed(schema, arguments, now);
  if (verdicts.size() > kMostRemembered) verdicts.clear();
  if (verdict.is_cacheable)
    verdicts[verdict.is_sized ? exact : coarse] = verdict;
  return verdict;
}

}  // namespace

void SetJudge(Judge judge) { installed = judge; }

void ForgetVerdicts() { ++epoch; }

std::string_view ExchangeWithin(std::string_view composite) {
  return std::exchange(within, composite);
}

bool ExchangeRulesLifted(bool lifted) {
  return std::exchange(rules_lifted, lifted);
}

void AwaitAsFallback(std::span<const c10::IValue> results) {
  c10::DeviceIndex device = -1;
  for (const c10::IValue& result : results) {
    MapTensors(result, [&](const at::Tensor& tensor) {
      if (IsOurs(tensor.device())) device = tensor.device().index();
      return tensor;
    });
  }
  SynchronizeStream(CurrentStream(device));
}

void Recast(std::span<c10::IValue> values, at::ScalarType from,
            at::ScalarType to) {
  for (c10::IValue& value : values) {
    value = MapTensors(value, [&](const at::Tensor& tensor) {
      return IsOurs(tensor.device()) && tensor.scalar_type() == from
                 ? tensor.to(to)
                 : tensor;
    });
  }
}

std::optional<Verdict> ApplyRules(const c10::FunctionSchema& schema,
                                  std::span<const c10::IValue> arguments) {
  if (rules_lifted || AreOff(runtime::Runtime::IfStarted()))
    return std::nullopt;
  const Signature kind(schema, arguments, /*is_sized=*/false);
  // The check for plain tensors comes first, since a call on meta tensors must
  // not start the runtime.
  if (!kind.is_plain() || AreOff(&Runtime())) return std::nullopt;
  return Decide(schema, arguments, kind);
}

}  // namespace cardless::aten
