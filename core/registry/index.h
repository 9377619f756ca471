// The index of the built-in plugins, which the build writes. It holds all that
// they declare, so that a process opens only those whose operators it calls.

#ifndef CARDLESS_CORE_REGISTRY_INDEX_H_
#define CARDLESS_CORE_REGISTRY_INDEX_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/plugin/abi.h"

namespace cardless::registry {

// One plugin of an index. Its strings point into the index's text.
struct Indexed {
  std::string_view file;          // It is relative to the index's folder.
  std::string_view declarations;  // What Declarations() gave for the plugin.
  bool generates = false;
  std::vector<CardlessOp> ops;  // Their `plan` is null.
  std::vector<std::vector<const char*>>
      parameters;  // The ops point into these.
};

// Encodes all of a table but its code.
std::string Declarations(const CardlessPlugin& table);

// An index is the entries of its plugins, one after another.
std::string IndexEntry(std::string_view file, const CardlessPlugin& table);

// Takes the first entry off `index`. Gives nothing if that entry is damaged.
std::optional<Indexed> TakeEntry(std::string_view& index);

}  // namespace cardless::registry

#endif  // CARDLESS_CORE_REGISTRY_INDEX_H_
