#include "core/tools/sanitizer/indexed.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/launch/footprint.h"
#include "core/launch/views.h"
#include "core/plugin/dtype.h"
#include "core/tools/hazards.h"
#include "sim/bytes.h"

namespace cardless::tools::sanitizer {

using Bytes = std::vector<std::byte>;

// Only running launches use this, and they run one at a time, so it needs no
// lock.
struct IndexedLaunch {
  sim::Launch launch;
  bool has_run = false;
  bool is_reported = false;
  // For each operand, its values if they are integers. Empty if the launch is
  // too large to repeat.
  std::vector<Bytes> integers;
  // The possible races that wait for this launch to run.
  std::vector<PossibleRace> waiting;
};

namespace {

using launch::Footprint;

constexpr int64_t kLargestRepeated = 64 * sim::kMiB;
constexpr int64_t kMostKeptBytes = 256 * sim::kKiB;
// In every float dtype these fills are finite, and their sum and product differ
// from both.
constexpr std::byte kTableFill{0x3C};
constexpr std::byte kOtherFill{0x41};

bool HasIntegers(const sim::Operand& operand) {
  return operand.access != sim::Access::kWrite &&
         !IsFloat(static_cast<Dtype>(operand.dtype));
}

void KeepIntegers(IndexedLaunch& indexed) {
  if (indexed.launch.log != nullptr) return;
  int64_t all = 0;
  int64_t kept = 0;
  for (const sim::Operand& operand : indexed.launch.operands) {
    all += Footprint(operand).bytes();
    if (HasIntegers(operand)) kept += Footprint(operand).bytes();
  }
  if (all > kLargestRepeated || kept > kMostKeptBytes ||
      !indexed.launch.kernel->is_repeatable())
    return;
  for (const sim::Operand& operand : indexed.launch.operands) {
    indexed.integers.emplace_back(
        operand.data,
        operand.data + (HasIntegers(operand) ? Footprint(operand).bytes() : 0));
  }
}

// Runs the launch of `touch` on scratch memory, with `table` as the touched
// operand. Gives all operands afterwards, or nothing if that cannot be done.
std::optional<std::vector<Bytes>> Repeat(const Touch& touch, const Bytes& table,
                                         sim::ThreadPool& pool) {
  std::vector<Bytes> memory = touch.indexed->integers;
  sim::Launch launch = touch.indexed->launch;
  for (size_t i = 0; i < memory.size(); ++i) {
    memory[i].resize(Footprint(launch.operands[i]).bytes(), kOtherFill);
    if (i == touch.operand) memory[i] = table;
    launch.operands[i].data = memory[i].data();
  }
  if (!launch.kernel->Run(launch, pool).ok()) return std::nullopt;
  return memory;
}

void ForEachLogged(const Touch& touch, bool writes, auto visit) {
  const sim::AccessLog& log = *touch.indexed->launch.log;
  launch::ForEachOverlap(writes ? log.writes : log.reads, touch.view, visit);
}

// Gives the use, with what the log says of writing in place of what the kernel
// might have done.
Use TrueUse(const Touch& touch) {
  if (!touch.is_logged) return touch.use;
  Use use = touch.use;
  use.writes = false;
  ForEachLogged(touch, /*writes=*/true,
                [&](int64_t, int64_t) { use.writes = true; });
  return use;
}

// A flag for each byte of the footprint of `frame`: whether `writer` writes it.
std::vector<bool> WrittenBy(const Touch& writer, const sim::Operand& frame,
                            sim::ThreadPool& pool) {
  std::vector<bool> flags(Footprint(frame).bytes());
  const auto mark = [&](int64_t offset, int64_t bytes) {
    const int64_t begin = writer.view.data + offset - frame.data;
    const auto at = [&](int64_t place) {
      return flags.begin() + std::clamp<int64_t>(place, 0, std::ssize(flags));
    };
    std::fill(at(begin), at(begin + bytes), true);
  };
  if (writer.indexed == nullptr) {
    launch::ForEachRun(writer.view, mark);
    return flags;
  }
  if (writer.is_logged) {
    ForEachLogged(writer, /*writes=*/true, mark);
    return flags;
  }
  const Bytes before(Footprint(writer.view).bytes(), kTableFill);
  if (const auto after = Repeat(writer, before, pool)) {
    const Bytes& table = (*after)[writer.operand];
    const int64_t size = writer.view.element_bytes;
    for (int64_t i = 0; i < std::ssize(table); ++i) {
      if (table[i] != kTableFill) mark(i / size * size, size);
    }
  }
  return flags;
}

// Whether `other` touches a byte that `writer` writes.
bool Meet(const Touch& writer, const Touch& other, sim::ThreadPool& pool) {
  const std::vector<bool> written = WrittenBy(writer, other.view, pool);
  bool meet = false;
  const auto check = [&](int64_t offset, int64_t bytes) {
    const auto run = written.begin() + offset;
    meet |= std::find(run, run + bytes, true) != run + bytes;
  };
  if (other.indexed == nullptr) {
    launch::ForEachRun(other.view, check);
    return meet;
  }
  if (other.is_logged) {
    for (const bool writes : {false, true}) ForEachLogged(other, writes, check);
    return meet;
  }
  if (other.use.writes) {
    const std::vector<bool> own = WrittenBy(other, other.view, pool);
    for (size_t i = 0; i < own.size(); ++i) {
      if (own[i] && written[i]) return true;
    }
    return false;
  }
  // A reader's results change with the bytes that it reads.
  Bytes table(written.size(), kTableFill);
  auto before = Repeat(other, table, pool);
  for (size_t i = 0; i < table.size(); ++i) {
    if (written[i]) table[i] = kOtherFill;
  }
  const auto after = Repeat(other, table, pool);
  if (!before || !after) return false;
  (*before)[other.operand] = table;
  return *before != *after;
}

void Settle(const PossibleRace& race, sim::ThreadPool& pool) {
  const auto& [earlier, later, kind] = race;
  for (const Touch* touch : {&earlier, &later}) {
    if (Footprint(touch->view).bytes() > kLargestRepeated) return;
    if (touch->indexed == nullptr) continue;
    if (touch->indexed->is_reported) return;
    if (touch->is_logged) continue;
    // Integers that are only read may themselves be indices, which the kernel
    // may trust, so no pattern can take their place.
    if (touch->indexed->integers.empty() ||
        (HasIntegers(touch->view) && !touch->use.writes)) {
      return;
    }
  }
  const Use first = TrueUse(earlier);
  const Use second = TrueUse(later);
  // An earlier launch that logs may write one part and read another.
  const bool tries_later =
      second.writes && (!first.writes || earlier.is_logged);
  if (!(first.writes && Meet(earlier, later, pool)) &&
      !(tries_later && Meet(later, earlier, pool))) {
    return;
  }
  // A missing wait is reported once.
  if (earlier.indexed != nullptr) earlier.indexed->is_reported = true;
  Report({kind, first, second});
}

class Settler final : public sim::Kernel {
 public:
  Settler(std::shared_ptr<const sim::Kernel> kernel,
          std::shared_ptr<IndexedLaunch> indexed,
          std::vector<PossibleRace> races)
      : kernel_(std::move(kernel)),
        indexed_(std::move(indexed)),
        races_(std::move(races)) {}

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    if (indexed_ != nullptr) KeepIntegers(*indexed_);
    sim::Launch inner = launch;
    inner.kernel = kernel_;
    absl::Status status = kernel_->Run(inner, pool);
    if (indexed_ != nullptr) {
      indexed_->has_run = true;
      for (const PossibleRace& race : std::exchange(indexed_->waiting, {}))
        Settle(race, pool);
    }
    for (const PossibleRace& race : races_) {
      IndexedLaunch* earlier = race.earlier.indexed.get();
      earlier != nullptr && !earlier->has_run ? earlier->waiting.push_back(race)
                                              : Settle(race, pool);
    }
    return status;
  }

 private:
  const std::shared_ptr<const sim::Kernel> kernel_;
  const std::shared_ptr<IndexedLaunch> indexed_;
  const std::vector<PossibleRace> races_;
};

}  // namespace

bool IsIndexed(const sim::Launch& launch, const sim::Operand& operand) {
  if (launch.log != nullptr) return true;
  return launch.kernel != nullptr && launch.kernel->follows_indices() &&
         operand.access != sim::Access::kWrite &&
         std::ranges::any_of(launch.operands, [&](const sim::Operand& other) {
           return &other != &operand && other.access == sim::Access::kRead &&
                  HasIntegers(other);
         });
}

std::shared_ptr<IndexedLaunch> NewIndexedLaunch(const sim::Launch& launch) {
  return std::make_shared<IndexedLaunch>(launch);
}

void SettleWhenRun(sim::Launch& launch, std::shared_ptr<IndexedLaunch> indexed,
                   std::vector<PossibleRace> races) {
  if (launch.kernel == nullptr) return;
  launch.kernel = std::make_shared<Settler>(
      std::move(launch.kernel), std::move(indexed), std::move(races));
}

}  // namespace cardless::tools::sanitizer
