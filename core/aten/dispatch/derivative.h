// The parsed form of a plugin's backward rules. CardlessOp::backward has the
// grammar.

#ifndef CARDLESS_CORE_ATEN_DISPATCH_DERIVATIVE_H_
#define CARDLESS_CORE_ATEN_DISPATCH_DERIVATIVE_H_

#include <ATen/core/function_schema.h>
#include <ATen/core/operator_name.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace cardless::aten {

struct Derivative {
  // What an argument of a backward operator is given.
  struct Source {
    enum class Kind : uint8_t { kNone, kArgument, kResult, kGradient };
    bool operator==(const Source&) const = default;

    Kind kind;
    size_t index;
  };

  struct Rule {
    // For each result of `op`, the argument whose gradient it is.
    std::vector<std::optional<size_t>> targets;
    c10::OperatorName op;
    std::vector<Source> sources;
  };

  // Throws an error that quotes the part of `text` that is wrong.
  static Derivative Parse(std::string_view text,
                          const c10::FunctionSchema& schema);

  bool Uses(Source source) const;
  bool Covers(size_t argument) const;

  std::vector<Rule> rules;
};

}  // namespace cardless::aten

#endif  // CARDLESS_CORE_ATEN_DISPATCH_DERIVATIVE_H_
