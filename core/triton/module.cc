#include "core/triton/module.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

int64_t ToInteger(std::string_view text, std::string_view key) {
  int64_t value = 0;
  Require(absl::SimpleAtoi(text, &value), absl::StrCat("a number for ", key));
  return value;
}

}  // namespace

ValueId Operation::operand(size_t index) const {
  Require(index < operands.size(), "another operand");
  return operands[index];
}

ValueId Operation::result(size_t index) const {
  Require(index < results.size(), "another result");
  return results[index];
}

const Block& Operation::body(size_t region) const {
  Require(region < regions.size() && regions[region].size() == 1 &&
              !regions[region][0].operations.empty(),
          "a region of one block");
  return regions[region][0];
}

std::string_view Operation::Attribute(std::string_view key) const {
  for (const auto& [each, text] : attributes) {
    if (each == key) return text;
  }
  return "";
}

// The text is like "4 : i32".
int64_t Operation::Integer(std::string_view key) const {
  const std::string_view text = Attribute(key);
  return ToInteger(text.substr(0, text.find(':')), key);
}

// The text is like "array<i32: 1, 0>", or "array<i32>" for no numbers.
Dims Operation::Integers(std::string_view key) const {
  const std::string_view text = absl::StripSuffix(Attribute(key), ">");
  const size_t colon = text.find(':');
  Dims values;
  if (colon == std::string_view::npos) return values;
  for (const std::string_view item :
       absl::StrSplit(text.substr(colon + 1), ','))
    values.push_back(ToInteger(item, key));
  return values;
}

std::string Operation::String(std::string_view key) const {
  const std::string_view text = absl::StripPrefix(Attribute(key), "@");
  return Unescape(absl::StripSuffix(absl::StripPrefix(text, "\""), "\""));
}

const Operation& Module::Function(std::string_view name) const {
  for (const Operation& function : functions) {
    if (name.empty() ? function.String("sym_visibility") != "private"
                     : function.String("sym_name") == name) {
      Require(function.regions.size() == 1 && !function.regions[0].empty(),
              "a function's body");
      return function;
    }
  }
  throw Refusal{absl::InvalidArgumentError(
      absl::StrCat("The kernel's IR has no function ", name))};
}

std::span<const ValueId> BranchOperands(const Operation& branch,
                                        size_t successor) {
  const std::span<const ValueId> all = branch.operands;
  if (branch.name != "cf.cond_br") return all;
  // The operands are the condition, and then the values for each successor.
  const Dims counts = branch.Integers("operandSegmentSizes");
  Require(counts.size() == 3 && counts[1] >= 0 && counts[1] < std::ssize(all),
          "the counts of a branch's operands");
  return successor == 0 ? all.subspan(1, counts[1])
                        : all.subspan(1 + counts[1]);
}

size_t FindBlock(const Region& region, std::string_view label) {
  const auto found = std::ranges::find(region, label, &Block::label);
  Require(found != region.end(), "a block for each label");
  return found - region.begin();
}

// MLIR writes a backslash twice, and any other special byte as a backslash and
// two hexadecimal digits.
std::string Unescape(std::string_view escaped) {
  std::string text;
  for (size_t i = 0; i < escaped.size(); ++i) {
    std::string byte;
    if (escaped[i] != '\\' || i + 1 == escaped.size()) {
      text += escaped[i];
    } else if (absl::HexStringToBytes(escaped.substr(i + 1, 2), &byte)) {
      text += byte;
      i += 2;
    } else {
      text += escaped[++i];
    }
  }
  return text;
}

}  // namespace cardless::triton
