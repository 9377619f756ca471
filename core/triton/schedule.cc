#include "core/triton/schedule.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "core/triton/elementwise.h"
#include "core/triton/refusal.h"
#include "sim/bytes.h"

namespace cardless::triton {
namespace {

constexpr int64_t kLargestFrame = sim::kGiB;

// The nodes that become one step.
using Group = std::vector<int>;

std::vector<bool> FindNeeded(const std::vector<Node>& nodes) {
  std::vector<std::vector<int>> assignments(nodes.size());
  std::vector<int> pending;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    const Node::Kind kind = nodes[id].kind;
    if (kind == Node::kAssign)
      assignments[nodes[id].inputs[0].node].push_back(id);
    if (kind == Node::kEffect || kind == Node::kLabel || kind == Node::kJump)
      pending.push_back(id);
  }
  std::vector<bool> is_needed(nodes.size());
  while (!pending.empty()) {
    const int id = pending.back();
    pending.pop_back();
    if (is_needed[id]) continue;
    is_needed[id] = true;
    for (const Tile& input : nodes[id].inputs) pending.push_back(input.node);
    pending.insert(pending.end(), assignments[id].begin(),
                   assignments[id].end());
  }
  return is_needed;
}

// Collects elementwise nodes into groups. A group stays open, and moves past
// later nodes, until one of those needs a result of it.
class Grouper {
 public:
  Grouper(const std::vector<Node>& nodes, bool fuses)
      : nodes_(nodes), fuses_(fuses) {}

  void Add(int id) {
    const Node& node = nodes_[id];
    if (node.kind >= Node::kAssign) CloseAll();
    const bool is_fusible =
        fuses_ && node.function != nullptr && !node.sizes.empty();
    for (size_t i = open_.size(); i-- > 0;) {
      if (is_fusible && nodes_[open_[i][0]].sizes == node.sizes
              ? !CanJoin(open_[i], node)
              : Uses(node, open_[i])) {
        groups_.push_back(std::move(open_[i]));
        open_.erase(open_.begin() + static_cast<ptrdiff_t>(i));
      }
    }
    if (!is_fusible) return groups_.push_back({id});
    const auto own = std::ranges::find(open_, node.sizes, [&](const Group& it) {
      return nodes_[it[0]].sizes;
    });
    (own == open_.end() ? open_.emplace_back() : *own).push_back(id);
  }

  // Returns the groups so far, in an order in which they can run.
  const std::vector<Group>& CloseAll() {
    std::ranges::move(std::exchange(open_, {}), std::back_inserter(groups_));
    return groups_;
  }

 private:
  static bool Has(const Group& group, const Tile& tile) {
    return std::ranges::count(group, tile.node) > 0;
  }

  static bool Uses(const Node& node, const Group& group) {
    return std::ranges::any_of(
        node.inputs, [&](const Tile& input) { return Has(group, input); });
  }

  bool CanJoin(const Group& group, const Node& node) const {
    const auto is_forwardable = [&](const Tile& input) {
      return !Has(group, input) ||
             (input.dtype == nodes_[input.node].dtype && input.is_dense());
    };
    // Any result may turn out to be stored, so each counts as an operand.
    Tiles outside;
    for (const int id : group) {
      for (const Tile& input : nodes_[id].inputs) {
        if (!Has(group, input) && std::ranges::count(outside, input) == 0)
          outside.push_back(input);
      }
    }
    return outside.size() + group.size() + node.inputs.size() <
               launch::kMaxLoopOperands &&
           std::ranges::all_of(node.inputs, is_forwardable);
  }

  const std::vector<Node>& nodes_;
  const bool fuses_;
  std::vector<Group> groups_;
  // No two of these have the same sizes, and none uses another's result.
  std::vector<Group> open_;
};

class Scheduler {
 public:
  Scheduler(const Graph& graph, launch::Compiler& compiler, std::string_view op)
      : nodes_(graph.nodes()), compiler_(compiler), op_(op) {
    schedule_.functions = &graph.functions();
    const std::vector<bool> is_needed = FindNeeded(nodes_);
    Grouper grouper(nodes_, compiler.generates());
    for (const bool is_body : {false, true}) {
      for (const int id : graph.order()) {
        if (is_needed[id] && (nodes_[id].depth > 0) == is_body) grouper.Add(id);
      }
      groups_ = grouper.CloseAll();
      if (!is_body) body_start_ = static_cast<int>(groups_.size());
    }
  }

  Schedule Run() && {
    FindLifetimes();
    for (int at = 0; at < std::ssize(groups_); ++at) Place(at);
    int steps = 0;
    for (int at = body_start_; at < std::ssize(groups_); ++at) {
      if (First(at).kind == Node::kLabel) label_steps_[First(at).label] = steps;
      if (HasStep(at)) ++steps;
    }
    for (int at = 0; at < std::ssize(groups_); ++at) {
      if (!HasStep(at)) continue;
      (at < body_start_ ? schedule_.prologue : schedule_.body)
          .push_back(MakeStep(at));
    }
    return std::move(schedule_);
  }

 private:
  // These two are indices of groups. `last` is -1 if no other group uses the
  // result.
  struct Lifetime {
    int first = -1;
    int last = -1;
  };

  const Node& First(int at) const { return nodes_[groups_[at][0]]; }
  bool HasStep(int at) const {
    return First(at).kind != Node::kLabel && First(at).kind != Node::kVariable;
  }

  // A result that a loop uses and does not compute lives until the loop's end.
  // The body is such a loop too, over the programs.
  void FindLifetimes() {
    const auto end = static_cast<int>(groups_.size());
    absl::flat_hash_map<int, int> last_jumps;
    for (int at = 0; at < end; ++at) {
      if (First(at).kind == Node::kJump) last_jumps[First(at).label] = at;
    }
    std::vector<Lifetime> loops = {{body_start_, end}};
    for (int at = 0; at < end; ++at) {
      while (loops.back().last < at) loops.pop_back();
      if (First(at).kind == Node::kLabel && last_jumps[First(at).label] > at)
        loops.push_back({at, last_jumps[First(at).label]});
      for (const int id : groups_[at]) {
        lifetimes_[id].first = at;
        for (const Tile& input : nodes_[id].inputs) NoteUse(input, at, loops);
        // A step costs about as much as 32 elements, and a loop is assumed to
        // run 8 times.
        if (at >= body_start_) {
          schedule_.cost += (32 + Product(nodes_[id].sizes))
                            << 3 * std::min<size_t>(loops.size() - 1, 4);
        }
      }
    }
    for (int id = 0; id < std::ssize(nodes_); ++id) {
      const auto [first, last] = lifetimes_[id];
      if (first >= 0 && IsStored(id))
        endings_[std::max(first, last)].push_back(id);
    }
  }

  void NoteUse(const Tile& input, int at, const std::vector<Lifetime>& loops) {
    Lifetime& lifetime = lifetimes_[input.node];
    Require(lifetime.first >= 0, "each definition before its uses");
    if (lifetime.first == at) return;
    const auto outside = std::ranges::find_if(loops, [&](const Lifetime& loop) {
      return lifetime.first < loop.first && loop.first <= at;
    });
    lifetime.last =
        std::max(lifetime.last, outside == loops.end() ? at : outside->last);
  }

  bool IsStored(int id) const {
    return lifetimes_[id].last >= 0 || nodes_[id].kind == Node::kEffect;
  }

  // The extra cache line keeps large tiles from all falling into the same sets
  // of the cache.
  int64_t BytesOf(int id) const {
    const int64_t bytes = Product(nodes_[id].sizes) * SizeOf(nodes_[id].dtype);
    return sim::RoundUp(bytes, launch::kCacheLine) +
           (bytes >= 2 * sim::kKiB ? launch::kCacheLine : 0);
  }

  // Returns an input whose memory the node can overwrite, or -1.
  int ReusableInput(int id, int at) const {
    const Node& node = nodes_[id];
    const auto may_overwrite = [&](const Tile& input) {
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        const Tile& other = node.inputs[i];
        if (other.node == input.node &&
            (other != input || i >= 32 ||
             (node.reusable_inputs >> i & 1) == 0)) {
          return false;
        }
      }
      return true;
    };
    for (const Tile& input : node.inputs) {
      if (lifetimes_[input.node].last == at && input.offset == 0 &&
          input.is_dense() && input.elements() == Product(node.sizes) &&
          input.element_bytes() == SizeOf(node.dtype) &&
          BytesOf(input.node) == BytesOf(id) && may_overwrite(input)) {
        return input.node;
      }
    }
    return -1;
  }

  void Place(int at) {
    const Group& group = groups_[at];
    const int reused = group.size() == 1 && IsStored(group[0])
                           ? ReusableInput(group[0], at)
                           : -1;
    for (const int id : group) {
      if (IsStored(id))
        offsets_[id] = reused >= 0 ? offsets_[reused] : Allocate(BytesOf(id));
    }
    for (const int id : endings_[at]) {
      if (id != reused) free_[BytesOf(id)].push_back(offsets_[id]);
    }
  }

  // The place that was freed last is the likeliest to be in the cache.
  int64_t Allocate(int64_t bytes) {
    std::vector<int64_t>& places = free_[bytes];
    if (places.empty()) {
      if (schedule_.memory_bytes + bytes > kLargestFrame)
        Unsupported("programs whose tiles need more than 1 GiB at once");
      return std::exchange(schedule_.memory_bytes,
                           schedule_.memory_bytes + bytes);
    }
    const int64_t offset = places.back();
    places.pop_back();
    return offset;
  }

  Binding Bind(int id) const {
    const Node& node = nodes_[id];
    Binding binding = {node.inputs, Tile::Dense(id, node.dtype, node.sizes),
                       compiler_, op_};
    for (Tile& input : binding.inputs) input.offset += offsets_[input.node];
    binding.result.offset = offsets_[id];
    return binding;
  }

  Step MakeStep(int at) {
    const Node& node = First(at);
    if (node.function != nullptr) {
      std::vector<Member> members;
      for (const int id : groups_[at])
        members.push_back({id, &nodes_[id], Bind(id), IsStored(id)});
      return ElementwiseStep(members);
    }
    const Binding binding = Bind(groups_[at][0]);
    if (node.kind != Node::kJump) return node.make_step(binding);
    const int target = label_steps_[node.label];
    if (node.inputs.empty())
      return [target](Frame& frame) { frame.JumpBack(target); };
    return [target, condition = binding.inputs[0].offset](Frame& frame) {
      if (frame.At<uint8_t>(condition) == 0) frame.next = target;
    };
  }

  const std::vector<Node>& nodes_;
  launch::Compiler& compiler_;
  const std::string_view op_;
  std::vector<Group> groups_;
  int body_start_ = 0;
  std::vector<Lifetime> lifetimes_ = std::vector<Lifetime>(nodes_.size());
  // For each group, the nodes whose results are dead after it.
  absl::flat_hash_map<int, std::vector<int>> endings_;
  std::vector<int64_t> offsets_ = std::vector<int64_t>(nodes_.size());
  absl::flat_hash_map<int64_t, std::vector<int64_t>> free_;
  absl::flat_hash_map<int, int> label_steps_;
  Schedule schedule_;
};

}  // namespace

Schedule MakeSchedule(const Graph& graph, launch::Compiler& compiler,
                      std::string_view op) {
  return Scheduler(graph, compiler, op).Run();
}

}  // namespace cardless::triton
