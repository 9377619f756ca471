#include "core/tools/sanitizer/unwritten.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "core/launch/footprint.h"
#include "core/launch/loop.h"
#include "core/launch/views.h"
#include "core/plugin/dtype.h"
#include "core/tools/hazards.h"
#include "sim/bytes.h"

namespace cardless::tools::sanitizer {
namespace {

using launch::Footprint;

// This pattern differs from one element to the next, for ops that only compare
// elements.
constexpr uint8_t kMixed = 0x01;
// As floats, the first four patterns are NaN, huge, hugely negative and zero.
constexpr uint8_t kPatterns[] = {0xFF, 0x7B, 0xFB, 0x00, kMixed};
constexpr int64_t kLargestTrial = 64 * sim::kMiB;
constexpr int64_t kMostBytesTried = 256 * sim::kMiB;

// Gives the byte of the mixed pattern at an offset. Any float that it fills is
// finite.
int MixedAt(int64_t offset) {
  return static_cast<int>((offset + 1) * 40503 >> 5 & 0xBF);
}

bool HasFloats(const sim::Operand& operand) {
  return IsFloat(static_cast<Dtype>(operand.dtype));
}

std::vector<std::byte> BytesOf(const sim::Operand& view) {
  return {view.data, view.data + Footprint(view).bytes()};
}

// For one output, a flag at the byte offset of each element.
using Flags = std::vector<bool>;

// An operand that has a shadow.
struct Followed {
  void ForEachElement(auto visit) const {
    launch::ForEachRun(view, [&](int64_t offset, int64_t bytes) {
      for (int64_t i = 0; i < bytes; i += view.element_bytes) visit(offset + i);
    });
  }
  bool IsKnown(int64_t offset) const {
    return shadow.IsKnown(view.data + offset, view.element_bytes);
  }
  int64_t bytes() const { return Footprint(view).bytes(); }

  const sim::Operand& view;
  Shadow& shadow;
};

int64_t OffsetOf(const sim::Operand& view, int64_t index) {
  int64_t offset = 0;
  for (size_t dim = 0; dim < view.sizes.size(); index /= view.sizes[dim++])
    offset += index % view.sizes[dim] * view.strides[dim];
  return offset * view.element_bytes;
}

// Updates the shadows for one run of a launch.
class Inquiry {
 public:
  Inquiry(const sim::Kernel& kernel, const sim::Launch& launch,
          sim::ThreadPool& pool, const Shadows& shadows)
      : kernel_(kernel), launch_(launch), pool_(pool), shadows_(shadows) {
    for (size_t i = 0; i < shadows.size(); ++i) {
      if (shadows[i] == nullptr) continue;
      const Followed operand = {launch.operands[i], *shadows[i]};
      if (!operand.shadow.all_known() && operand.shadow.origin()->is_closed)
        operand.shadow.SetAllKnown();
      if (launch::IsWritten(operand.view)) outputs_.push_back(operand);
      if (operand.view.access != sim::Access::kWrite &&
          !operand.shadow.IsKnown(operand.view)) {
        suspects_.push_back(operand);
        origin_ = operand.shadow.origin();
      }
    }
  }

  void Follow(bool is_download) {
    const auto is_unread = [](const Followed& suspect) {
      return suspect.view.access == sim::Access::kScatter;
    };
    if (std::ranges::all_of(suspects_, is_unread) || launch_.is_staging ||
        launch_.has_hidden_effects || !kernel_.is_repeatable()) {
      return SetOutputsKnown();
    }
    if (is_download) return Close(Hazard::kUnwrittenValue);

    const auto trusted = std::ranges::find_if(
        suspects_, [&](const Followed& it) { return IsTrusted(it); });
    is_untried_ = trusted != suspects_.end();
    if (is_untried_) return FollowTrusted(*trusted);

    int64_t bytes = 0;
    for (const Followed& suspect : suspects_) bytes += suspect.bytes();
    for (const sim::Operand& operand : launch_.operands) {
      if (launch::IsWritten(operand)) bytes += Footprint(operand).bytes();
    }
    // Where no trial tells, values count as written: a miss is better than a
    // false finding.
    if (bytes > kLargestTrial)
      return IsAllOutputUnknown() ? SetOutputsUnknown() : SetOutputsKnown();
    Try();
    origin_->is_closed |= (origin_->bytes_tried += bytes) > kMostBytesTried;
  }

  // Call this once the launch itself has run.
  void Finish(bool has_failed) const {
    if (has_failed && is_untried_) {
      Blame(Hazard::kUnwrittenChoice);
      origin_->is_closed = true;
    }
    if (!awaits_log_) return;
    for (const Followed& output : outputs_) {
      if (has_failed || !launch_.log->is_complete ||
          output.bytes() > kLargestTrial) {
        SetKnown(output);
        continue;
      }
      launch::ForEachOverlap(
          launch_.log->writes, output.view, [&](int64_t offset, int64_t bytes) {
            output.shadow.SetKnown(output.view.data + offset, bytes, true);
          });
    }
  }

 private:
  // An op checks the indices that it is given, but not those that it made.
  bool IsTrusted(const Followed& operand) const {
    return kernel_.follows_indices() &&
           operand.shadow.computed_by() == launch_.op &&
           !HasFloats(operand.view);
  }

  // The operand may be no index at all, but data from an earlier call of the
  // same op, of which the outputs need only the known part.
  void FollowTrusted(const Followed& trusted) {
    const auto is_input = [](const sim::Operand& operand) {
      return operand.access == sim::Access::kRead;
    };
    const auto inputs = std::ranges::count_if(launch_.operands, is_input);
    const auto float_inputs = std::ranges::count_if(
        launch_.operands,
        [&](const sim::Operand& it) { return is_input(it) && HasFloats(it); });
    const bool is_the_index = is_input(trusted.view) && float_inputs > 0 &&
                              float_inputs == inputs - 1;
    for (const Followed& output : outputs_) {
      if (&output.view == &trusted.view) continue;
      is_the_index&& output.view.access == sim::Access::kWrite
          ? SetUnknown(output)
          : SetKnown(output);
    }
  }

  // Whether every element of the outputs is sure to depend on unknown values.
  // This serves launches that are too large to try with patterns.
  bool IsAllOutputUnknown() {
    if (kernel_.follows_indices()) return false;
    const auto is_all_unknown = [](const Followed& suspect) {
      return suspect.shadow.none_known();
    };
    // No value of one factor masks a NaN in the other, or in the addend.
    if (launch_.matrix_flops > 0) {
      return std::ranges::any_of(suspects_, [&](const Followed& suspect) {
        return is_all_unknown(suspect) && HasFloats(suspect.view);
      });
    }
    // Any known input might be a mask.
    if (std::ranges::count_if(suspects_, is_all_unknown) !=
        std::ranges::count(launch_.operands, sim::Access::kRead,
                           &sim::Operand::access)) {
      return false;
    }
    if (dynamic_cast<const launch::Loop*>(&kernel_) == nullptr) return true;
    // A formula may ignore its inputs, as x ** 0 does. It treats all elements
    // alike, so a trial on the first one tells.
    sim::Launch first = launch_;
    for (sim::Operand& operand : first.operands)
      std::ranges::fill(operand.sizes, 1);
    Inquiry sample(kernel_, first, pool_, shadows_);
    const std::optional<std::vector<Flags>> varies = sample.FindVarying();
    return varies && std::ranges::all_of(
                         *varies, [](const Flags& flags) { return flags[0]; });
  }

  void Blame(Hazard::Kind kind) const {
    Report({kind, {.site = origin_->site}, Use::By(launch_, /*writes=*/false)});
  }

  void Close(Hazard::Kind kind) {
    Blame(kind);
    for (const Followed& suspect : suspects_)
      suspect.shadow.origin()->is_closed = true;
    SetOutputsKnown();
  }

  static void SetKnown(const Followed& output) {
    output.bytes() > kLargestTrial ? output.shadow.SetAllKnown()
                                   : output.shadow.SetKnown(output.view);
  }

  void SetUnknown(const Followed& output) {
    output.shadow.Blame(origin_, launch_.op);
    launch::ForEachRun(output.view, [&](int64_t offset, int64_t bytes) {
      output.shadow.SetKnown(output.view.data + offset, bytes, false);
    });
  }

  // A kernel that logs may write only a part of its outputs.
  void SetOutputsKnown() {
    awaits_log_ = launch_.log != nullptr;
    if (!awaits_log_) std::ranges::for_each(outputs_, SetKnown);
  }

  void SetOutputsUnknown() {
    for (const Followed& output : outputs_) SetUnknown(output);
  }

  // Runs the kernel with `pattern` for what is unknown, and leaves no trace.
  // Gives the outputs, or nothing if it failed.
  std::optional<std::vector<std::vector<std::byte>>> RunWith(uint8_t pattern) {
    std::vector<std::pair<const sim::Operand*, std::vector<std::byte>>> saved;
    saved.reserve(suspects_.size() + launch_.operands.size());
    for (const Followed& suspect : suspects_)
      saved.emplace_back(&suspect.view, BytesOf(suspect.view));
    // Outputs with no shadow are saved too, or an update in place would be
    // repeated.
    for (const sim::Operand& operand : launch_.operands) {
      if (launch::IsWritten(operand))
        saved.emplace_back(&operand, BytesOf(operand));
    }
    for (const Followed& suspect : suspects_) {
      const sim::Operand& view = suspect.view;
      const int mask = view.dtype == kCardlessBool ? 1 : 0xFF;
      suspect.ForEachElement([&](int64_t offset) {
        if (suspect.IsKnown(offset)) return;
        const int fill = pattern == kMixed ? MixedAt(offset) : pattern;
        std::memset(view.data + offset, fill & mask, view.element_bytes);
      });
    }
    std::optional<std::vector<std::vector<std::byte>>> results;
    sim::Launch trial = launch_;
    trial.is_trial = true;
    trial.log = nullptr;
    if (kernel_.Run(trial, pool_).ok()) {
      results.emplace();
      for (const Followed& output : outputs_)
        results->push_back(BytesOf(output.view));
    }
    for (const auto& before : saved) {
      launch::ForEachRun(*before.first, [&](int64_t offset, int64_t bytes) {
        std::memcpy(before.first->data + offset, &before.second[offset], bytes);
      });
    }
    return results;
  }

  // Gives the elements of each output that depend on unknown values. Gives
  // nothing if those values decide whether the launch fails.
  std::optional<std::vector<Flags>> FindVarying() {
    std::vector<Flags> varies;
    varies.reserve(outputs_.size());
    for (const Followed& output : outputs_) varies.emplace_back(output.bytes());
    const auto first = RunWith(kPatterns[0]);
    for (const uint8_t pattern : std::span(kPatterns).subspan(1)) {
      const auto other = RunWith(pattern);
      if (first.has_value() != other.has_value()) return std::nullopt;
      for (size_t i = 0; first && other && i < outputs_.size(); ++i) {
        outputs_[i].ForEachElement([&](int64_t offset) {
          if (std::memcmp(&(*first)[i][offset], &(*other)[i][offset],
                          outputs_[i].view.element_bytes) != 0) {
            varies[i][offset] = true;
          }
        });
      }
    }
    // A few patterns cannot be expected to hit the one value that an equality
    // test looks for.
    if (launch_.kind == sim::OpKind::kEqualityTest) MarkElementwise(varies);
    return varies;
  }

  void Try() {
    const std::optional<std::vector<Flags>> varies = FindVarying();
    if (!varies) return Close(Hazard::kUnwrittenChoice);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Followed& output = outputs_[i];
      output.ForEachElement([&](int64_t offset) {
        output.shadow.SetKnown(output.view.data + offset,
                               output.view.element_bytes,
                               !(*varies)[i][offset]);
      });
      if (output.view.access == sim::Access::kWrite ||
          output.shadow.origin() == nullptr) {
        output.shadow.Blame(origin_, launch_.op);
      }
    }
  }

  void MarkElementwise(std::vector<Flags>& varies) const {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const sim::Operand& output = outputs_[i].view;
      int64_t count = 1;
      for (const int64_t size : output.sizes) count *= size;
      for (const Followed& suspect : suspects_) {
        if (suspect.view.sizes != output.sizes) continue;
        for (int64_t j = 0; j < count; ++j) {
          if (!suspect.IsKnown(OffsetOf(suspect.view, j)))
            varies[i][OffsetOf(output, j)] = true;
        }
      }
    }
  }

  const sim::Kernel& kernel_;
  const sim::Launch& launch_;
  sim::ThreadPool& pool_;
  const Shadows& shadows_;
  // The operands that are read and are not wholly known.
  std::vector<Followed> suspects_;
  std::vector<Followed> outputs_;
  std::shared_ptr<Origin> origin_;
  bool is_untried_ = false;
  bool awaits_log_ = false;
};

class Follower final : public sim::Kernel {
 public:
  Follower(std::shared_ptr<const sim::Kernel> kernel, Shadows shadows,
           bool is_download)
      : kernel_(std::move(kernel)),
        shadows_(std::move(shadows)),
        is_download_(is_download) {}

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    // Kernels may reach their own data through the record.
    sim::Launch original = launch;
    original.kernel = kernel_;
    // Dropping the references tells the host that no launch is about to change
    // the shadows.
    const Shadows shadows = std::exchange(shadows_, {});
    Inquiry inquiry(*kernel_, original, pool, shadows);
    inquiry.Follow(is_download_);
    absl::Status status = kernel_->Run(original, pool);
    inquiry.Finish(/*has_failed=*/!status.ok());
    return status;
  }

 private:
  const std::shared_ptr<const sim::Kernel> kernel_;
  mutable Shadows shadows_;
  const bool is_download_;
};

}  // namespace

void FollowUnwritten(sim::Launch& launch, Shadows shadows, bool is_download) {
  launch.kernel = std::make_shared<Follower>(std::move(launch.kernel),
                                             std::move(shadows), is_download);
}

}  // namespace cardless::tools::sanitizer
