#include "core/launch/fusion/wiring.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "core/launch/footprint.h"
#include "core/launch/index_space.h"

namespace cardless::launch {
namespace {

bool Repeats(const sim::Operand& view) {
  for (size_t dim = 0; dim < view.sizes.size(); ++dim) {
    if (view.strides[dim] == 0 && view.sizes[dim] > 1) return true;
  }
  return false;
}

class Wirer {
 public:
  explicit Wirer(std::span<const Member> members)
      : members_(members),
        first_operand_(std::ranges::any_of(members,
                                           [](const Member& member) {
                                             return IsInternalBuffer(
                                                 member.views[0]);
                                           })
                           ? 1
                           : 0) {}

  std::optional<Wiring> Wire(
      absl::FunctionRef<bool(size_t, const sim::Operand&)> is_dead) && {
    for (size_t member = 0; member < members_.size(); ++member) {
      wiring_.chain.push_back({members_[member].spec});
      for (int slot = 0; slot < members_[member].spec.count; ++slot) {
        if (!Connect({member, slot})) return std::nullopt;
      }
    }
    for (auto output = outputs_.begin(); output != outputs_.end(); ++output) {
      const sim::Operand& view = ViewOf(*output);
      const auto overwrites = [&](Port later) {
        return IsSameView(ViewOf(later), view);
      };
      if (std::any_of(output + 1, outputs_.end(), overwrites) ||
          is_dead(output->member, view)) {
        SetWire(*output, Link::kDropped);
        ++wiring_.dropped_writes;
      } else if (!Store(*output)) {
        return std::nullopt;
      }
    }
    if (first_operand_ + std::ssize(wiring_.operands) > kMaxLoopOperands ||
        outputs_.size() > INT8_MAX)
      return std::nullopt;
    return std::move(wiring_);
  }

 private:
  struct Port {
    size_t member;
    int index;
  };

  const sim::Operand& ViewOf(Port port) const {
    return members_[port.member].views[port.index];
  }
  void SetWire(Port port, int wire) {
    wiring_.chain[port.member].wires[port.index] = static_cast<int8_t>(wire);
  }

  // Connects an input to an earlier output or to an operand. An output is only
  // noted, because it is not yet known which outputs are stored.
  bool Connect(Port port) {
    const sim::Operand& view = ViewOf(port);
    if (IsInternalBuffer(view)) return true;
    wiring_.chain[port.member].spec.slots[port.index].pattern = PatternOf(view);
    if (IsWritten(view)) {
      outputs_.push_back(port);
      return !Repeats(view);
    }
    for (size_t i = outputs_.size(); i-- > 0;) {
      const sim::Operand& written = ViewOf(outputs_[i]);
      if (!Conflict(written, view)) continue;
      SetWire(port, Link::Forward(static_cast<int>(i)));
      return IsSameView(written, view) && written.dtype == view.dtype;
    }
    Attach(port);
    return true;
  }

  bool Store(Port port) {
    const sim::Operand& view = ViewOf(port);
    const auto clashes = [&](const sim::Operand& other) {
      return Conflict(view, other) && !IsSameView(view, other);
    };
    if (std::ranges::any_of(wiring_.operands, clashes)) return false;
    Attach(port);
    return true;
  }

  // Connects a slot to an operand of the loop. Slots with the same view share
  // one.
  void Attach(Port port) {
    const sim::Operand& view = ViewOf(port);
    sim::Operands& operands = wiring_.operands;
    auto* same = std::ranges::find_if(operands, [&](const sim::Operand& other) {
      return IsSameView(view, other) && view.dtype == other.dtype &&
             view.allocation == other.allocation;
    });
    SetWire(port, first_operand_ + static_cast<int>(same - operands.begin()));
    if (same == operands.end()) {
      operands.push_back(view);
    } else if (IsWritten(view)) {
      same->access = sim::Access::kReadWrite;
    }
  }

  const std::span<const Member> members_;
  const int first_operand_;
  Wiring wiring_;
  std::vector<Port> outputs_;
};

}  // namespace

std::optional<Wiring> Wire(
    std::span<const Member> members,
    absl::FunctionRef<bool(size_t, const sim::Operand&)> is_dead) {
  return Wirer(members).Wire(is_dead);
}

}  // namespace cardless::launch
