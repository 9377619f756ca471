#include "core/aten/dispatch/derivative.h"

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/aten/device/arguments.h"

namespace cardless::aten {
namespace {

using Source = Derivative::Source;

std::vector<std::string_view> Items(std::string_view text, char separator) {
  std::vector<std::string_view> items =
      absl::StrSplit(text, separator, absl::SkipWhitespace());
  for (std::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  return items;
}

Source ParseSource(std::string_view word, const c10::FunctionSchema& schema) {
  if (const auto index = schema.argumentIndexWithName(word)) {
    return {Source::Kind::kArgument, static_cast<size_t>(*index)};
  }
  if (word == "None") return {Source::Kind::kNone, 0};
  for (const auto& [prefix, kind] :
       {std::pair("grad", Source::Kind::kGradient),
        std::pair("result", Source::Kind::kResult)}) {
    std::string_view digits = word;
    size_t index = 0;
    if (absl::ConsumePrefix(&digits, prefix) &&
        (digits.empty() || absl::SimpleAtoi(digits, &index)) &&
        index < schema.returns().size()) {
      return {kind, index};
    }
  }
  TORCH_CHECK(false, "the backward passes `", word,
              "`, which is no argument, result or gradient of ", schema);
}

Derivative::Rule ParseRule(std::string_view text,
                           const c10::FunctionSchema& schema) {
  const size_t colon = text.find(':');
  const size_t open = text.find('(');
  TORCH_CHECK(colon < open && open != text.npos && text[colon + 1] != ':' &&
                  text.ends_with(')'),
              "the backward \"", text,
              "\" is not of the form \"self: my_backward(grad, self)\"");
  std::string op(
      absl::StripAsciiWhitespace(text.substr(colon + 1, open - colon - 1)));
  if (!absl::StrContains(op, "::"))
    op = absl::StrCat(NamespaceOf(schema.name()), "::", op);

  Derivative::Rule rule = {.op = ParseName(op)};
  for (const std::string_view name : Items(text.substr(0, colon), ',')) {
    rule.targets.emplace_back(schema.argumentIndexWithName(name));
    TORCH_CHECK(rule.targets.back() || name == "_",
                "the backward gives a gradient for `", name,
                "`, which is no argument of ", schema);
  }
  for (const std::string_view word :
       Items(text.substr(open + 1, text.size() - open - 2), ',')) {
    rule.sources.push_back(ParseSource(word, schema));
  }
  return rule;
}

}  // namespace

Derivative Derivative::Parse(std::string_view text,
                             const c10::FunctionSchema& schema) {
  Derivative derivative;
  for (const std::string_view rule_text : Items(text, ';')) {
    Rule rule = ParseRule(rule_text, schema);
    for (const auto& target : rule.targets) {
      TORCH_CHECK(!target || (!derivative.Covers(*target) &&
                              std::ranges::count(rule.targets, target) == 1),
                  "the backward \"", text, "\" gives one gradient twice");
    }
    derivative.rules.push_back(std::move(rule));
  }
  bool uses_gradient = false;
  for (size_t i = 0; i < schema.returns().size(); ++i) {
    uses_gradient |= derivative.Uses({Source::Kind::kGradient, i});
  }
  TORCH_CHECK(uses_gradient, "the backward \"", text,
              "\" passes no gradient: `grad`, or `grad0`, `grad1` and so on");
  return derivative;
}

bool Derivative::Uses(Source source) const {
  return std::ranges::any_of(rules, [&](const Rule& rule) {
    return std::ranges::count(rule.sources, source) > 0;
  });
}

bool Derivative::Covers(size_t argument) const {
  return std::ranges::any_of(rules, [&](const Rule& rule) {
    return std::ranges::count(rule.targets, std::optional(argument)) > 0;
  });
}

}  // namespace cardless::aten
