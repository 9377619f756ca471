// Parses MLIR's generic text form into a Module.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/btree_map.h"
#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/triton/module.h"
#include "core/triton/refusal.h"

namespace cardless::triton {
namespace {

// This limit keeps every recursion over a module within the stack.
constexpr int kDeepestNesting = 128;
constexpr size_t kHighestRank = 32;

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  // Returns the next character after any spaces and comments, or 0 at the end.
  char Peek() {
    while ((rest_ = absl::StripLeadingAsciiWhitespace(rest_)).starts_with("//"))
      Take(rest_.find('\n'));
    return rest_.empty() ? '\0' : rest_[0];
  }

  bool Accept(std::string_view token) {
    Peek();
    return absl::ConsumePrefix(&rest_, token);
  }

  void Expect(std::string_view token) {
    if (!Accept(token)) Require(false, absl::StrCat("`", token, "`"));
  }

  // Reads a keyword, a number, or a name with its sigil.
  std::string_view Word() {
    Require(Peek() != '\0', "more text");
    return Take(std::find_if_not(rest_.begin() + 1, rest_.end(), IsInWord) -
                rest_.begin());
  }

  // Reads a string literal, and returns the text between its quotes.
  std::string_view Quoted() {
    Require(Peek() == '"', "a string");
    const std::string_view literal = Take(EndOfString(0));
    return literal.substr(1, literal.size() - 2);
  }

  // Reads up to a comma or a closing bracket that is outside all brackets.
  std::string_view Item() {
    Peek();
    int depth = 0;
    size_t end = 0;
    while (end < rest_.size()) {
      const char c = rest_[end];
      const bool is_arrow = c == '>' && end > 0 && rest_[end - 1] == '-';
      if (absl::StrContains("([{<", c)) ++depth;
      if (absl::StrContains(")]}>", c) && !is_arrow && --depth < 0) break;
      if (c == ',' && depth == 0) break;
      end = c == '"' ? EndOfString(end) : end + 1;
    }
    return absl::StripTrailingAsciiWhitespace(Take(end));
  }

  // Calls `item` for each entry of a list, and then reads its closing bracket.
  void List(std::string_view close, auto item) {
    if (Accept(close)) return;
    do {
      item();
    } while (Accept(","));
    Expect(close);
  }

  // Reads the "16x" that starts a tensor's shape.
  std::optional<int64_t> Dimension() {
    if (!absl::ascii_isdigit(Peek())) return std::nullopt;
    int64_t size = 0;
    Require(absl::SimpleAtoi(Take(rest_.find('x')), &size) && size > 0 &&
                Accept("x"),
            "a tensor's size");
    return size;
  }

 private:
  static bool IsInWord(char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_.$-", c);
  }

  size_t EndOfString(size_t start) const {
    size_t i = start + 1;
    while (i < rest_.size() && rest_[i] != '"') i += rest_[i] == '\\' ? 2 : 1;
    Require(i < rest_.size(), "the end of a string");
    return i + 1;
  }

  std::string_view Take(size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view rest_;
};

std::optional<Dtype> DtypeNamed(std::string_view name) {
  static constexpr std::pair<std::string_view, Dtype> kNames[] = {
      {"i1", kCardlessBool},         {"i8", kCardlessI8},
      {"i16", kCardlessI16},         {"i32", kCardlessI32},
      {"i64", kCardlessI64},         {"index", kCardlessI64},
      {"f16", kCardlessF16},         {"bf16", kCardlessBF16},
      {"f32", kCardlessF32},         {"f64", kCardlessF64},
      {"f8E4M3FN", kCardlessF8E4M3}, {"f8E5M2", kCardlessF8E5M2}};
  for (const auto& [each, dtype] : kNames) {
    if (each == name) return dtype;
  }
  return std::nullopt;
}

class Reader {
 public:
  explicit Reader(std::string_view text) : in_(text) {}

  Module Read() && {
    ReadAliases();
    Operation root = ReadOperation(0);
    ReadAliases();
    Require(in_.Peek() == '\0', "the end of the text");
    root.body();
    module_.functions = std::move(root.regions[0][0].operations);
    for (const std::string_view text : location_texts_)
      module_.locations.push_back(Locate(text, 0));
    return std::move(module_);
  }

 private:
  void ReadAliases() {
    while (in_.Peek() == '#') {
      const std::string_view name = in_.Word();
      in_.Expect("=");
      if (in_.Peek() != 'l') Unsupported("the attribute ", name);
      aliases_[name] = ReadLocation();
    }
  }

  std::string_view ReadLocation() {
    if (!in_.Accept("loc(")) return "";
    const std::string_view text = in_.Item();
    in_.Expect(")");
    return text;
  }

  // A location lists the innermost call first. The result is the first place
  // outside Triton's own library, since that is the line that a user can mend.
  Location Locate(std::string_view text, int depth) {
    Require(depth < kDeepestNesting * 8, "locations without a cycle");
    for (Scanner in(text); in.Peek() != '\0';) {
      Location found;
      if (in.Peek() == '"') {
        const std::string file = Unescape(in.Quoted());
        if (in.Accept(":") && absl::SimpleAtoi(in.Word(), &found.line))
          found.file = file;
      } else if (in.Peek() == '#') {
        const std::string_view alias = in.Word();
        if (!located_.contains(alias)) {
          Location location = Locate(aliases_[alias], depth + 1);
          located_[alias] = std::move(location);
        }
        found = located_[alias];
      } else {
        in.Word();
      }
      if (!found.file.empty() &&
          !absl::StrContains(found.file, "/triton/language/")) {
        return found;
      }
    }
    return {};
  }

  Type ReadType(int depth = 0) {
    Require(depth < 4, "a simpler type");
    const std::string_view name = in_.Word();
    if (name == "tensor") return ReadTensorType(depth);
    if (name == "!tt.ptr") {
      in_.Expect("<");
      const Type pointee = ReadType(depth + 1);
      in_.List(">", [&] { in_.Item(); });
      return {.pointee_bytes = SizeOf(pointee.dtype),
              .unsupported = pointee.shape.empty()
                                 ? pointee.unsupported
                                 : std::string("a pointer to a tensor")};
    }
    if (in_.Accept("<")) in_.List(">", [&] { in_.Item(); });
    const std::optional<Dtype> dtype = DtypeNamed(name);
    return dtype ? Type{*dtype} : Type{.unsupported = std::string(name)};
  }

  Type ReadTensorType(int depth) {
    in_.Expect("<");
    Dims shape;
    int64_t elements = 1;
    while (const std::optional<int64_t> size = in_.Dimension()) {
      if (*size > kMostTileElements / elements || shape.size() == kHighestRank)
        Unsupported("tiles of more than ", kMostTileElements, " elements");
      elements *= shape.emplace_back(*size);
    }
    Type type = ReadType(depth + 1);
    in_.List(">", [&] { in_.Item(); });
    type.shape = std::move(shape);
    return type;
  }

  // Reads one type, or a list of them in parentheses.
  std::vector<Type> ReadTypes() {
    if (!in_.Accept("(")) return {ReadType()};
    std::vector<Type> types;
    in_.List(")", [&] { types.push_back(ReadType()); });
    return types;
  }

  // Returns a name with the index of the result, as in "%x#0".
  std::string ReadUse() {
    const std::string_view name = in_.Word();
    return absl::StrCat(name, "#", in_.Accept("#") ? in_.Word() : "0");
  }

  ValueId NewValue(const std::string& name) {
    module_.types.emplace_back();
    return values_[name] = static_cast<ValueId>(module_.types.size()) - 1;
  }

  // A use precedes its definition if the blocks are not in the order in which
  // they run.
  ValueId Use(const std::string& name) {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    undefined_.insert(name);
    return NewValue(name);
  }

  // Regions that are side by side reuse names, so the latest definition counts.
  ValueId Define(const std::string& name, Type type) {
    const ValueId value =
        undefined_.erase(name) > 0 ? values_[name] : NewValue(name);
    module_.types[value] = std::move(type);
    return value;
  }

  void ReadAttributes(Operation& operation) {
    in_.List("}", [&] {
      const std::string_view key =
          in_.Peek() == '"' ? in_.Quoted() : in_.Word();
      operation.attributes.emplace_back(key,
                                        in_.Accept("=") ? in_.Item() : "true");
    });
  }

  Region ReadRegion(int depth) {
    if (depth > kDeepestNesting)
      Unsupported("regions that are nested more than ", kDeepestNesting,
                  " deep");
    Region region;
    for (in_.Expect("{"); !in_.Accept("}");) {
      if (in_.Peek() == '^') {
        ReadLabel(region.emplace_back());
        continue;
      }
      if (region.empty()) region.emplace_back();
      region.back().operations.push_back(ReadOperation(depth));
    }
    return region;
  }

  void ReadLabel(Block& block) {
    block.label = in_.Word();
    if (in_.Accept("(")) {
      in_.List(")", [&] {
        const std::string name = ReadUse();
        in_.Expect(":");
        block.arguments.push_back(Define(name, ReadType()));
        ReadLocation();
      });
    }
    in_.Expect(":");
  }

  // Reads the "%x:2, %y =" before an operation.
  std::vector<std::string> ReadResultNames() {
    constexpr int kMostResults = 4096;
    std::vector<std::string> names;
    if (in_.Peek() != '%') return names;
    in_.List("=", [&] {
      const std::string_view name = in_.Word();
      int count = 1;
      Require(!in_.Accept(":") || (absl::SimpleAtoi(in_.Word(), &count) &&
                                   count <= kMostResults),
              "a count of results");
      for (int i = 0; i < count; ++i)
        names.push_back(absl::StrCat(name, "#", i));
    });
    return names;
  }

  Operation ReadOperation(int depth) {
    const std::vector<std::string> names = ReadResultNames();
    Operation operation = {.name = std::string(in_.Quoted())};
    if (depth == 1) values_.clear();  // Each function has its own names.
    in_.Expect("(");
    in_.List(")", [&] { operation.operands.push_back(Use(ReadUse())); });
    if (in_.Accept("["))
      in_.List("]", [&] { operation.successors.emplace_back(in_.Word()); });
    if (in_.Accept("<{")) {
      ReadAttributes(operation);
      in_.Expect(">");
    }
    if (in_.Accept("(")) {
      in_.List(")",
               [&] { operation.regions.push_back(ReadRegion(depth + 1)); });
    }
    if (in_.Accept("{")) ReadAttributes(operation);
    in_.Expect(":");
    ReadTypes();
    in_.Expect("->");
    const std::vector<Type> types = ReadTypes();
    Require(types.size() == names.size(), "a type for each result");
    for (size_t i = 0; i < names.size(); ++i)
      operation.results.push_back(Define(names[i], types[i]));
    Require(depth != 1 || undefined_.empty(), "a definition of each value");

    const auto [entry, is_new] =
        location_numbers_.try_emplace(ReadLocation(), location_texts_.size());
    if (is_new) location_texts_.push_back(entry->first);
    operation.location = entry->second;
    return operation;
  }

  Scanner in_;
  Module module_;
  // These two are trees, since ASan falsely reports a slot that the prebuilt
  // Abseil's hash tables reuse after a removal.
  absl::btree_map<std::string, ValueId> values_;
  absl::btree_set<std::string> undefined_;
  // Aliases may be defined after their use, so locations are resolved last.
  absl::flat_hash_map<std::string_view, std::string_view> aliases_;
  absl::flat_hash_map<std::string_view, Location> located_;
  absl::flat_hash_map<std::string_view, int> location_numbers_;
  std::vector<std::string_view> location_texts_;
};

}  // namespace

Module ReadModule(std::string_view text) { return Reader(text).Read(); }

}  // namespace cardless::triton
