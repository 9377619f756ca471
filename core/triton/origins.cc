#include "core/triton/origins.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace cardless::triton {
namespace {

using Values = std::span<const ValueId>;

Values Skip(Values values, size_t count) {
  return values.subspan(std::min(count, values.size()));
}

// The graph of which value can become which.
class Flows {
 public:
  explicit Flows(const Module& module)
      : module_(module), next_(module.types.size()) {
    for (const Operation& function : module.functions) {
      ForEachInside(function, [&](const Operation& operation) {
        Add(operation, function.regions[0]);
      });
    }
  }

  const std::vector<ValueId>& unknown() const { return unknown_; }

  void Spread(int origin, std::vector<ValueId> pending,
              std::vector<Origins>& origins) const {
    while (!pending.empty()) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (module_.types[value].pointee_bytes == 0 ||
          std::ranges::count(origins[value], origin) > 0) {
        continue;
      }
      origins[value].push_back(origin);
      pending.insert(pending.end(), next_[value].begin(), next_[value].end());
    }
  }

 private:
  void Pair(Values from, Values to) {
    for (size_t i = 0; i < std::min(from.size(), to.size()); ++i)
      next_[from[i]].push_back(to[i]);
  }

  void Add(const Operation& op, const Region& blocks) {
    const auto yielded = [&](size_t region) -> Values {
      return op.body(region).operations.back().operands;
    };
    if (op.name == "scf.for") {
      for (const Values source : {Skip(op.operands, 3), yielded(0)}) {
        Pair(source, Skip(op.body().arguments, 1));
        Pair(source, op.results);
      }
    } else if (op.name == "scf.while") {
      Pair(op.operands, op.body(0).arguments);
      Pair(yielded(1), op.body(0).arguments);
      Pair(Skip(yielded(0), 1), op.body(1).arguments);
      Pair(Skip(yielded(0), 1), op.results);
    } else if (op.name == "scf.if" || op.name == "scope.scope") {
      for (size_t i = 0; i < op.regions.size() && !op.results.empty(); ++i)
        Pair(yielded(i), op.results);
    } else if (op.name == "tt.call") {
      const Operation& callee = module_.Function(op.String("callee"));
      Pair(op.operands, callee.regions[0][0].arguments);
      ForEachInside(callee, [&](const Operation& inner) {
        if (inner.name == "tt.return") Pair(inner.operands, op.results);
      });
    } else if (op.name == "tt.load" || op.name == "tt.int_to_ptr") {
      unknown_.push_back(op.result());
    } else {
      for (size_t i = 0; i < op.successors.size(); ++i) {
        Pair(BranchOperands(op, i),
             blocks[FindBlock(blocks, op.successors[i])].arguments);
      }
      for (const ValueId operand : op.operands) {
        next_[operand].insert(next_[operand].end(), op.results.begin(),
                              op.results.end());
      }
    }
  }

  const Module& module_;
  std::vector<std::vector<ValueId>> next_;
  std::vector<ValueId> unknown_;
};

}  // namespace

std::vector<Origins> FindOrigins(const Module& module) {
  const Flows flows(module);
  std::vector<Origins> origins(module.types.size());
  const Values parameters = module.Function("").regions[0][0].arguments;
  for (int i = 0; i < std::ssize(parameters); ++i)
    flows.Spread(i, {parameters[i]}, origins);
  flows.Spread(kAnywhere, flows.unknown(), origins);
  return origins;
}

}  // namespace cardless::triton
