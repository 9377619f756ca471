// Each field is text that ends in a zero byte, so that a CardlessOp can point
// at it. A string starts with kPresent, which tells an empty one from null.

#include "core/registry/index.h"

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "core/registry/growth.h"

namespace cardless::registry {
namespace {

constexpr char kPresent = '=';

static_assert(sizeof(CardlessOp) ==
                  offsetof(CardlessOp, storage_dtypes) + sizeof(uint64_t),
              "Add the new field of CardlessOp to ForEachField().");

// Visits every field but `plan` and `parameters`.
void ForEachField(auto& op, auto& visit) {
  visit(op.struct_size);
  visit(op.undefined_tensors);
  visit(op.names);
  visit(op.argument_count);
  visit(op.result_count);
  visit(op.signature);
  visit(op.backward);
  visit(op.sizes);
  visit(op.writes);
  visit(op.aliases);
  visit(op.flags);
  visit(op.host_arguments);
  visit(op.storage_dtypes);
}

struct Writer {
  void operator()(const char* field) {
    if (field != nullptr) (text += kPresent) += field;
    text += '\0';
  }
  void operator()(auto number) { (text += std::to_string(number)) += '\0'; }

  std::string text;
};

struct Reader {
  std::string_view Next() {
    const size_t end = rest.find('\0');
    is_sound &= end != std::string_view::npos;
    if (!is_sound) return {};
    return std::exchange(rest, rest.substr(end + 1)).substr(0, end);
  }
  void operator()(const char*& field) {
    const std::string_view text = Next();
    field = text.empty() ? nullptr : &text.front() + 1;
  }
  void operator()(auto& number) {
    const std::string_view text = Next();
    is_sound &=
        std::from_chars(text.data(), text.data() + text.size(), number).ec ==
        std::errc();
  }
  bool Flag() {
    int flag = 0;
    (*this)(flag);
    return flag != 0;
  }

  std::string_view rest;
  bool is_sound = true;
};

}  // namespace

std::string Declarations(const CardlessPlugin& table) {
  Writer write;
  write(int{table.generates});
  write(table.op_count);
  for (const CardlessOp* given : std::span(table.ops, table.op_count)) {
    const CardlessOp op = AtFullSize(given);
    ForEachField(op, write);
    write(int{op.parameters != nullptr});
    for (int i = 0; op.parameters != nullptr && i < op.argument_count; ++i)
      write(op.parameters[i]);
  }
  return write.text;
}

std::string IndexEntry(std::string_view file, const CardlessPlugin& table) {
  return std::string(file) + '\0' + Declarations(table);
}

std::optional<Indexed> TakeEntry(std::string_view& index) {
  Reader read = {index};
  Indexed plugin = {.file = read.Next()};
  const std::string_view start = read.rest;
  plugin.generates = read.Flag();
  int op_count = 0;
  read(op_count);
  for (int i = 0; read.is_sound && i < op_count; ++i) {
    CardlessOp& op = plugin.ops.emplace_back();
    ForEachField(op, read);
    read.is_sound &= op.names != nullptr;
    if (!read.Flag()) continue;
    std::vector<const char*>& names = plugin.parameters.emplace_back();
    for (int j = 0; read.is_sound && j < op.argument_count; ++j)
      read(names.emplace_back());
    op.parameters = names.data();
  }
  if (!read.is_sound) return std::nullopt;
  plugin.declarations = start.substr(0, start.size() - read.rest.size());
  index = read.rest;
  return plugin;
}

}  // namespace cardless::registry
