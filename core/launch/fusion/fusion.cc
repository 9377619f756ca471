#include "core/launch/fusion/fusion.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/launch/copy.h"
#include "core/launch/fusion/epilogue.h"
#include "core/launch/fusion/window.h"
#include "core/launch/fusion/wiring.h"
#include "core/launch/reduction.h"

namespace cardless::launch {
namespace {

constexpr size_t kMaxMembers = 24;
constexpr size_t kMaxPredecessors = 8;
// The more elements a launch has, the further ahead it pays to look. An
// optimizer's `_foreach_` calls put the operators on one parameter hundreds of
// launches apart.
constexpr int64_t kElementsPerLaunchSeen = 256;
constexpr int64_t kLongestWindow = 4096;
// A GEMM looks only this far. Otherwise the GEMM that computes a gradient would
// absorb the start of the optimizer's update, and split a chain that fuses
// better as a whole.
constexpr int64_t kGemmWindow = 32;
// A launch counts as small if the fused one has at least this many times its
// elements.
constexpr int64_t kSmallShare = 8;

template <typename Kernel>
const Kernel* As(const sim::Launch& launch) {
  return dynamic_cast<const Kernel*>(launch.kernel.get());
}

int64_t ElementsOf(const sim::Operand& view) { return Product(view.sizes); }

LoopSpec CastSpec(Dtype from, Dtype to) {
  LoopSpec spec(kCastFormula, LaneType(to));
  spec.Add(from, jit::Pattern::kContiguous);
  spec.Add(to, jit::Pattern::kContiguous);
  return spec;
}

// Returns nullopt unless the launch is a map, or a cast between
// floating-point dtypes. A plain copy is not fused, because it has to preserve
// even the bits of a NaN.
std::optional<Member> AsMap(const sim::Launch& launch) {
  if (launch.keepalive != nullptr) return std::nullopt;
  if (const auto* loop = As<Loop>(launch); loop != nullptr && loop->spec())
    return Member{*loop->spec(), launch.operands};
  if (As<CopyKernel>(launch) == nullptr) return std::nullopt;
  const sim::Operand& to = launch.operands[0];
  const sim::Operand& from = launch.operands[1];
  if (to.dtype == from.dtype || !IsFloat(DtypeOf(to)) ||
      !IsFloat(DtypeOf(from)) || to.allocation == sim::kHostMemory ||
      from.allocation == sim::kHostMemory) {
    return std::nullopt;
  }
  return Member{CastSpec(DtypeOf(from), DtypeOf(to)), {from, to}};
}

// Returns whether the space reaches each linear index from 0 upwards exactly
// once.
bool IsDense(const Space& space) {
  int64_t step = 1;
  for (const int64_t count = Product(space.sizes); step < count;) {
    size_t dim = 0;
    while (dim < space.sizes.size() &&
           (space.steps[dim] != step || space.sizes[dim] == 1))
      ++dim;
    if (dim == space.sizes.size()) return false;
    step *= space.sizes[dim];
  }
  return true;
}

// Returns the fewest dimensions of which none straddles two dimensions of a
// member.
std::optional<Space> CommonSpace(std::span<const Member> members) {
  sim::Dims bounds = {1};
  for (const Member& member : members) {
    for (int64_t inside = 1; const int64_t size : member.views.back().sizes)
      bounds.push_back(inside *= size);
  }
  std::ranges::sort(bounds);
  Space space;
  for (size_t i = 1; i < bounds.size(); ++i) {
    if (bounds[i] % bounds[i - 1] != 0) return std::nullopt;
    if (bounds[i] == bounds[i - 1]) continue;
    space.sizes.push_back(bounds[i] / bounds[i - 1]);
    space.steps.push_back(bounds[i - 1]);
  }
  return space;
}

bool Reindex(std::span<Member> members, const Space& space) {
  for (Member& member : members) {
    for (sim::Operand& view : member.views) {
      if (IsInternalBuffer(view)) continue;
      std::optional<sim::Operand> moved = launch::Reindex(view, space);
      if (!moved) return false;
      view = std::move(*moved);
    }
  }
  return true;
}

// The launches to fuse, and those that have to run before them. Both lists hold
// ascending indices into the window.
struct Group {
  std::vector<size_t> members;
  std::vector<size_t> prerequisites;
};

class Fuser {
 public:
  Fuser(Compilers compilers, sim::Backlog backlog, int64_t elements,
        bool is_next)
      : compilers_(compilers),
        window_(backlog,
                std::min(elements / kElementsPerLaunchSeen,
                         As<ContractionKernel>(backlog.launches[0]) != nullptr
                             ? kGemmWindow
                             : kLongestWindow)),
        gemm_(As<ContractionKernel>(window_[0])),
        elements_(elements),
        is_next_(is_next) {}

  std::vector<sim::Launch*> Fuse(FusionCounts& counts) {
    const std::vector<Group> groups = Grow();
    for (const Group& group : std::views::reverse(groups)) {
      if (!Join(group.members, counts)) continue;
      std::vector<sim::Launch*> prerequisites;
      prerequisites.reserve(group.prerequisites.size());
      for (const size_t index : group.prerequisites)
        prerequisites.push_back(&window_[index]);
      return prerequisites;
    }
    return {};
  }

 private:
  // Returns the groups that could run now, from the smallest to the largest.
  // Each adds one more launch that uses a result of the group before it.
  std::vector<Group> Grow() {
    std::vector<Group> groups;
    Group group = {{0}};
    std::vector<sim::AllocationId> results;
    NoteResults(0, results);
    for (size_t index = 1;
         window_.Reaches(index) && group.members.size() < kMaxMembers;
         ++index) {
      std::erase_if(results, [&](sim::AllocationId result) {
        return !window_.Outlives(result, index);
      });
      if (results.empty()) break;
      const auto is_result = [&](const sim::Operand& operand) {
        return std::ranges::count(results, operand.allocation) > 0;
      };
      if (std::ranges::none_of(window_[index].operands, is_result)) continue;
      const bool ends = FusableReduction(index) != nullptr;
      if (!(ends || Fits(index)) || !Add(group, index)) break;
      groups.push_back(group);
      if (ends) break;
      for (const size_t member : group.members) NoteResults(member, results);
    }
    return groups;
  }

  void NoteResults(size_t index,
                   std::vector<sim::AllocationId>& results) const {
    for (const sim::Operand& operand : window_[index].operands) {
      if (IsWritten(operand) && operand.allocation != sim::kHostMemory &&
          std::ranges::count(results, operand.allocation) == 0) {
        results.push_back(operand.allocation);
      }
    }
  }

  bool Fits(size_t index) const {
    const sim::Launch& launch = window_[index];
    return !launch.operands.empty() &&
           ElementsOf(launch.operands.back()) == elements_ && AsMap(launch);
  }

  const ReductionKernel* FusableReduction(size_t index) const {
    const auto* reduction = As<ReductionKernel>(window_[index]);
    return gemm_ == nullptr && reduction != nullptr &&
                   reduction->step().spec() &&
                   reduction->outputs() * reduction->length() == elements_
               ? reduction
               : nullptr;
  }

  // Returns whether a small launch may be moved ahead of the group, such as the
  // one that prepares a BatchNorm's scale. Only kernels that cannot fail are
  // moved.
  bool CanRunFirst(size_t index, const Group& group) const {
    const sim::Launch& launch = window_[index];
    const auto is_overtaken = [&](size_t member) {
      return member < index && Conflict(window_[member], launch);
    };
    return is_next_ &&
           (As<Loop>(launch) != nullptr || As<CopyKernel>(launch) != nullptr) &&
           ElementsOf(launch.operands.back()) * kSmallShare <= elements_ &&
           std::ranges::none_of(group.members, is_overtaken);
  }

  // Adds a launch and everything that has to precede it. Returns false if one
  // of those can neither join nor run first.
  bool Add(Group& group, size_t index) const {
    std::vector<size_t> scheduled = group.members;
    scheduled.insert(scheduled.end(), group.prerequisites.begin(),
                     group.prerequisites.end());
    const auto predecessors =
        window_.Predecessors(index, scheduled, kMaxPredecessors);
    if (!predecessors) return false;
    for (const size_t earlier : *predecessors) {
      const bool joins = Fits(earlier);
      if (!joins && !CanRunFirst(earlier, group)) return false;
      std::vector<size_t>& list = joins ? group.members : group.prerequisites;
      list.insert(std::ranges::upper_bound(list, earlier), earlier);
    }
    group.members.push_back(index);
    return true;
  }

  // Returns the members' formulas, with their views in the dimensions that the
  // fused kernel walks.
  std::optional<std::vector<Member>> Arrange(
      std::span<const size_t> indices) const {
    std::vector<Member> members;
    if (gemm_ != nullptr) {
      sim::Operand c = window_[0].operands[kC];
      c.sizes = {elements_};
      c.strides = {1};
      members.push_back(
          {CastSpec(gemm_->contraction().accumulator_type, DtypeOf(c)),
           {InternalBuffer(), c}});
    }
    for (const size_t index : indices) {
      if (auto map = AsMap(window_[index])) members.push_back(std::move(*map));
    }

    const ReductionKernel* reduction = FusableReduction(indices.back());
    sim::Operands inputs;
    std::optional<Space> space;
    if (reduction != nullptr) {
      inputs = reduction->Inputs(window_[indices.back()]);
      for (const sim::Operand& input : inputs) {
        if (!space && IsDense({input.sizes, input.strides}))
          space = {input.sizes, input.strides};
      }
    } else {
      space = gemm_ != nullptr ? EpilogueSpace(gemm_->contraction())
                               : CommonSpace(members);
    }
    if (!space || !IsDense(*space) || !Reindex(members, *space))
      return std::nullopt;
    if (reduction != nullptr && reduction->step().spec()) {
      inputs.insert(inputs.begin(), InternalBuffer());
      members.push_back({*reduction->step().spec(), inputs});
    }
    return members;
  }

  bool Join(std::span<const size_t> indices, FusionCounts& counts) {
    // Each launch has to run the code of the mode in which it was queued. A
    // cast suits either mode.
    std::optional<bool> is_generated;
    for (const size_t index : indices) {
      if (As<CopyKernel>(window_[index]) != nullptr) continue;
      const bool generated = window_[index].kernel->generated();
      if (is_generated == !generated) return false;
      is_generated = generated;
    }
    if (!is_generated) return false;
    const auto members = Arrange(indices);
    if (!members) return false;
    std::optional<Wiring> wiring =
        Wire(*members, [&](size_t member, const sim::Operand& view) {
          return window_.IsDead(view, indices[member], indices);
        });
    if (!wiring || wiring->operands.empty()) return false;

    std::vector<std::string_view> ops;
    for (const size_t index : indices) ops.push_back(window_[index].op);
    const auto loop = (*is_generated ? compilers_.jit : compilers_.precompiled)
                          .GetLoop(wiring->chain, ops);
    if (!loop.ok()) return false;

    std::shared_ptr<const sim::Kernel> kernel = *loop;
    sim::Operands& operands = wiring->operands;
    if (gemm_ != nullptr) {
      kernel = WithEpilogue(window_[0], *loop, operands);
      if (kernel == nullptr) return false;
    } else if (const ReductionKernel* reduction =
                   FusableReduction(indices.back())) {
      kernel = reduction->WithStep(*loop, operands);
      const sim::Operands& own = window_[indices.back()].operands;
      operands.insert(operands.end(),
                      own.begin() + members->back().spec.count - 1, own.end());
    }
    for (const size_t index : indices) Vacate(window_[index]);
    window_[0].kernel = std::move(kernel);
    window_[0].operands = std::move(operands);
    counts.launches += std::ssize(indices) - 1;
    counts.dropped_writes += wiring->dropped_writes;
    return true;
  }

  const Compilers compilers_;
  Window window_;
  // It is null unless the first launch is a GEMM.
  const ContractionKernel* const gemm_;
  const int64_t elements_;
  const bool is_next_;
};

}  // namespace

std::vector<sim::Launch*> Fuse(Compilers compilers, sim::Backlog backlog,
                               bool is_next, FusionCounts& counts) {
  const sim::Launch& first = backlog.launches.front();
  const bool is_gemm = is_next && As<ContractionKernel>(first) != nullptr;
  if (!is_gemm && !AsMap(first)) return {};
  const int64_t elements =
      ElementsOf(is_gemm ? first.operands[kC] : first.operands.back());
  if (elements < kLeastFusedElements) return {};
  return Fuser(compilers, backlog, elements, is_next).Fuse(counts);
}

}  // namespace cardless::launch
