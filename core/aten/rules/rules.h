// The gate at which calls meet the card's rules. The rules are in Python. If a
// call breaks none, the gate remembers that and does not ask again about calls
// of that kind. It asks about every call that breaks one.

#ifndef CARDLESS_CORE_ATEN_RULES_RULES_H_
#define CARDLESS_CORE_ATEN_RULES_RULES_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/stack.h>

#include <optional>
#include <span>

#include "core/aten/rules/saturation.h"

namespace cardless::aten {

struct Verdict {
  bool is_silent = true;  // No rule was broken.
  // Whether the verdict depends on sizes or numbers. If not, it holds for all
  // calls with these dtypes, ranks, bools and strings.
  bool is_sized = false;
  bool saturates = false;
  bool is_on_host = false;  // The card leaves the op to the CPU.
  bool narrows = false;     // It computes float64 in float32.
};

// The judge throws for an error, and may replace arguments as the card does. It
// is called with no lock held.
using Judge = Verdict (*)(const c10::FunctionSchema& schema,
                          std::span<c10::IValue> arguments, bool jit);
void SetJudge(Judge judge);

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

// Gives nothing if the rules are off or lifted, or if a tensor is not a plain
// one.
std::optional<Verdict> ApplyRules(const c10::FunctionSchema& schema,
                                  std::span<c10::IValue> arguments);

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
  const bool narrows = verdict && verdict->narrows;
  if (narrows) Recast(arguments, at::kDouble, at::kFloat);
  run();
  if (narrows) {
    Recast(std::span(stack).last(schema.returns().size()), at::kFloat,
           at::kDouble);
  }
  if (verdict && verdict->is_on_host)
    AwaitAsFallback(std::span(stack).last(schema.returns().size()));
  if (verdict && verdict->saturates)
    Saturate(schema, torch::jit::last(stack, schema.returns().size()));
}

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_RULES_RULES_H_
