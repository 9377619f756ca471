// The gate at which calls meet the card's rules. The rules are in Python. If a
// call gives no finding, the gate remembers the verdict and does not ask again
// about calls of that kind. It asks about every call that gives one.

#ifndef CARDLESS_CORE_ATEN_RULES_RULES_H_
#define CARDLESS_CORE_ATEN_RULES_RULES_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/aten/rules/changes.h"
#include "core/aten/rules/saturation.h"

namespace cardless::aten {

struct Verdict {
  // The call gave no finding, and the rules read only what the gate's keys
  // hold.
  bool is_cacheable = true;
  // Whether the verdict depends on sizes or numbers. If not, it holds for all
  // calls with these dtypes, ranks, bools and strings.
  bool is_sized = false;
  bool saturates = false;
  bool is_on_host = false;                 // The card leaves the op to the CPU.
  bool narrows = false;                    // It computes float64 in float32.
  std::shared_ptr<const Changes> changes;  // Null if there are none.
};

// What a verdict may depend on, besides the call's arguments.
struct Circumstances {
  bool jit;
  bool is_capturing;  // The current stream is being captured in a graph.
  // The composite operator that makes the call, if the rules have asked for it.
  std::string_view within;
};

// The judge throws for an error. It is called with no lock held.
using Judge = Verdict (*)(const c10::FunctionSchema& schema,
                          std::span<const c10::IValue> arguments,
                          const Circumstances& circumstances);
void SetJudge(Judge judge);

// Has the gate ask again about every call, since an option that the rules read
// has changed.
void ForgetVerdicts();

// Whether the last two dimensions are those of a transposed, dense matrix.
inline bool IsTransposed(const at::Tensor& tensor) {
  const at::IntArrayRef strides = tensor.strides();
  const size_t rank = strides.size();
  return rank >= 2 && strides[rank - 2] == 1 &&
         strides[rank - 1] == tensor.sizes()[rank - 2];
}

// Sets `Circumstances::within` for this thread, and returns the earlier value.
std::string_view ExchangeWithin(std::string_view composite);

// Sets whether this thread's calls are exempt from the rules, and returns the
// earlier setting.
bool ExchangeRulesLifted(bool lifted);

class LiftedRules {
 public:
  explicit LiftedRules(bool lifts = true)
      : lifts_(lifts), before_(lifts && ExchangeRulesLifted(true)) {}
  LiftedRules(const LiftedRules&) = delete;
  LiftedRules& operator=(const LiftedRules&) = delete;
  ~LiftedRules() {
    if (lifts_) ExchangeRulesLifted(before_);
  }

 private:
  const bool lifts_;
  const bool before_;
};

// Judges a call. Gives nothing if the rules are off or lifted, or if a tensor
// is not a plain one.
std::optional<Verdict> ApplyRules(const c10::FunctionSchema& schema,
                                  std::span<const c10::IValue> arguments);

// Waits for the stream of the device that `results` are on, as the card does
// for an op that it leaves to the CPU. So such an op cannot be captured.
void AwaitAsFallback(std::span<const c10::IValue> results);

// Casts each device tensor among `values` that has the dtype `from`.
void Recast(std::span<c10::IValue> values, at::ScalarType from,
            at::ScalarType to);

// Judges a call that is one kernel on the card, and then runs it. The calls
// that `run` makes are exempt from the rules.
void UnderRules(const c10::FunctionSchema& schema, torch::jit::Stack& stack,
                auto run) {
  const auto arguments = std::span(stack).last(schema.arguments().size());
  const std::optional<Verdict> verdict = ApplyRules(schema, arguments);
  const LiftedRules lifted(verdict.has_value());
  std::vector<c10::IValue> given;
  if (verdict && verdict->changes) {
    given.assign(arguments.begin(), arguments.end());
    verdict->changes->ToArguments(arguments);
  }
  const bool narrows = verdict && verdict->narrows;
  if (narrows) Recast(arguments, at::kDouble, at::kFloat);
  run();
  if (narrows) {
    Recast(std::span(stack).last(schema.returns().size()), at::kFloat,
           at::kDouble);
  }
  if (verdict && verdict->changes) {
    verdict->changes->ToResults(schema, given,
                                std::span(stack).last(schema.returns().size()));
  }
  if (verdict && verdict->is_on_host)
    AwaitAsFallback(std::span(stack).last(schema.returns().size()));
  if (verdict && verdict->saturates)
    Saturate(schema, torch::jit::last(stack, schema.returns().size()));
}

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_RULES_RULES_H_
