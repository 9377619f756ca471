// Triton's IR (TTIR), as it is read from MLIR's generic text form. That form is
// the same for every operation, so the reader knows none of them.

#ifndef CARDLESS_CORE_TRITON_MODULE_H_
#define CARDLESS_CORE_TRITON_MODULE_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/plugin/dtype.h"
#include "sim/launch.h"

namespace cardless::triton {

using sim::Dims;

// Triton's own limit is 2^20.
inline constexpr int64_t kMostTileElements = int64_t{1} << 24;

struct Type {
  // Integers have no sign in TTIR, and get the signed dtype of their width. A
  // pointer is an I64.
  Dtype dtype = kCardlessI64;
  Dims shape;  // It is empty for a scalar.
  // The size of what a pointer points to, or 0 if this is no pointer.
  int pointee_bytes = 0;
  // The text of a type that has no dtype here. It is empty for the others.
  std::string unsupported;
};

// An index into Module::types.
using ValueId = int;

struct Operation;

struct Block {
  std::string label;
  std::vector<ValueId> arguments;
  std::vector<Operation> operations;
};

using Region = std::vector<Block>;

struct Operation {
  // The accessors throw a Refusal if the operation lacks what they ask for.
  ValueId operand(size_t index) const;
  ValueId result(size_t index = 0) const;
  // Returns the only block of a region, which has at least its terminator.
  const Block& body(size_t region = 0) const;

  // Returns the attribute's text, or an empty one if it is absent.
  std::string_view Attribute(std::string_view key) const;
  int64_t Integer(std::string_view key) const;
  Dims Integers(std::string_view key) const;
  std::string String(std::string_view key) const;
  bool Flag(std::string_view key) const { return Attribute(key) == "true"; }

  std::string name;
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  std::vector<std::string> successors;  // The labels of blocks.
  std::vector<std::pair<std::string, std::string>> attributes;
  std::vector<Region> regions;
  int location = 0;  // An index into Module::locations.
};

struct Location {
  std::string file;  // It is empty if the place is unknown.
  int line = 0;
};

struct Module {
  // Returns the function of that name, or the kernel if `name` is empty.
  const Operation& Function(std::string_view name) const;

  std::vector<Operation> functions;
  std::vector<Type> types;
  std::vector<Location> locations;
};

// Throws a Refusal for text that is not a module.
Module ReadModule(std::string_view text);

// Returns the values that a cf.br or a cf.cond_br passes to a successor.
std::span<const ValueId> BranchOperands(const Operation& branch,
                                        size_t successor);

// Returns the index of the block that has the label.
size_t FindBlock(const Region& region, std::string_view label);

// Decodes the text between the quotes of one of MLIR's string literals.
std::string Unescape(std::string_view escaped);

// Visits the operations inside `operation`, in the order of the text.
void ForEachInside(const Operation& operation, auto&& visit) {
  for (const Region& region : operation.regions) {
    for (const Block& block : region) {
      for (const Operation& inner : block.operations) {
        visit(inner);
        ForEachInside(inner, visit);
      }
    }
  }
}

}  // namespace cardless::triton

#endif  // CARDLESS_CORE_TRITON_MODULE_H_
