#include "core/triton/grid.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/container/btree_map.h"
#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/launch/scratch.h"
#include "core/tools/hazards.h"
#include "core/triton/frame.h"
#include "core/triton/recorder.h"
#include "sim/host_memory.h"
#include "sim/mutex.h"

namespace cardless::triton {
namespace {

// Less work than this, in elements, is not worth another thread.
constexpr double kGrain = 1 << 17;
// Programs that take turns gain from threads only if each costs this much.
constexpr int64_t kLongProgram = 1 << 15;
constexpr int64_t kTasksPerThread = 8;
// The sanitizer's trials may give a loop any bound, so they stop after this
// many iterations.
constexpr int64_t kMostTrialIterations = 1 << 16;

class GridRun {
 public:
  GridRun(const Executable& executable, const Call& call,
          const sim::Launch& launch, sim::ThreadPool& pool)
      : executable_(executable),
        description_(*executable.description),
        schedule_(executable.schedule),
        call_(call),
        launch_(launch),
        pool_(pool) {
    if (launch.log != nullptr) recorder_.emplace();
  }

  absl::Status Run() {
    const int64_t programs = call_.programs();
    threads_ = ThreadCount();
    if (threads_ > 1 && description_.is_ordered) {
      // Programs start in order, so the one that others wait for is running.
      std::atomic<int64_t> next = 0;
      pool_.ParallelFor(threads_, threads_, [&](int64_t) {
        RunPrograms([&] { return next++; }, programs, &ended_);
      });
    } else {
      const int64_t tasks =
          threads_ == 1 ? 1 : std::min(programs, threads_ * kTasksPerThread);
      const auto start = [&](int64_t task) {
        return programs / tasks * task + std::min(task, programs % tasks);
      };
      pool_.ParallelFor(threads_, tasks, [&](int64_t task) {
        RunPrograms([next = start(task)]() mutable { return next++; },
                    start(task + 1), nullptr);
      });
    }
    return Conclude();
  }

 private:
  struct Finding {
    int64_t program;
    std::string text;
  };

  int ThreadCount() const {
    if (recorder_ || (description_.is_ordered && schedule_.cost < kLongProgram))
      return 1;
    const auto programs = static_cast<double>(call_.programs());
    return static_cast<int>(std::clamp<double>(
        std::min(programs,
                 programs * static_cast<double>(schedule_.cost) / kGrain),
        1, launch_.threads));
  }

  std::array<int32_t, 3> IdsOf(int64_t index) const {
    const auto [x, y, z] = call_.grid;
    if (index < x) return {static_cast<int32_t>(index), 0, 0};
    return {static_cast<int32_t>(index % x),
            static_cast<int32_t>(index / x % y),
            static_cast<int32_t>(index / x / y)};
  }

  std::string NameOf(int64_t index) const {
    return absl::StrCat("program (", absl::StrJoin(IdsOf(index), ", "), ")");
  }

  void RunPrograms(auto take, int64_t end, std::atomic<int64_t>* ended) {
    const launch::Scratch scratch;
    Frame frame = {.call = call_,
                   .description = description_,
                   .functions = *schedule_.functions,
                   .pool = pool_,
                   .dot_threads = threads_ == 1 ? launch_.threads : 1,
                   .ended_programs = ended,
                   .memory_bytes = schedule_.memory_bytes,
                   .recorder = recorder_ ? &*recorder_ : nullptr,
                   .memory = launch::Scratch::Take(schedule_.memory_bytes)};
    if (launch_.is_trial) frame.most_iterations = kMostTrialIterations;
    frame.Run(schedule_.prologue);
    // The programs before a failed one still run, so that the same error is
    // reported on any number of threads.
    while (first_failed_.load(std::memory_order_relaxed) >= frame.index &&
           (frame.index = take()) < end) {
      RunProgram(frame);
      if (ended == nullptr) continue;
      frame.AwaitTurn();
      ended->store(frame.index + 1, std::memory_order_release);
    }
  }

  void RunProgram(Frame& frame) {
    frame.ids = IdsOf(frame.index);
    frame.next = 0;
    frame.iterations = frame.polls = 0;
    try {
      frame.Run(schedule_.body);
      if (!frame.strays.empty()) JudgeStrays(frame);
    } catch (const std::bad_alloc&) {
      frame.Fail(0, sim::NoWorkingMemory());
    }
    if (frame.fault.status.ok()) return;
    const auto [status, location] = std::exchange(frame.fault, {});
    const sim::MutexLock lock(mutex_);
    if (frame.index > first_failed_) return;
    first_failed_ = frame.index;
    status_ = absl::Status(status.code(),
                           absl::StrCat("in ", NameOf(frame.index), " at ",
                                        description_.lines[location].text, ", ",
                                        status.message()));
  }

  // Returns a frame that repeats a program without changing any memory.
  Frame TrialFrame(int64_t index, Trial& trial) const {
    return {.call = call_,
            .description = description_,
            .functions = *schedule_.functions,
            .pool = pool_,
            .dot_threads = 1,
            .memory = launch::Scratch::Take(schedule_.memory_bytes),
            .index = index,
            .ids = IdsOf(index),
            .trial = &trial};
  }

  // Repeats the program from its first stray read, and returns a hash of what
  // it would write.
  uint64_t Try(const Frame& frame, int first_step, Trial trial) const {
    const launch::Scratch scratch;
    Frame repeat = TrialFrame(frame.index, trial);
    repeat.next = first_step;
    // A trial does not see its own writes, so a loop may not end.
    repeat.most_iterations = 2 * frame.iterations + 16;
    std::ranges::copy(frame.memory_at_stray, repeat.memory);
    repeat.Run(schedule_.body);
    return trial.digest + (repeat.fault.status.ok() ? 0 : 1);
  }

  // Kernels read whole blocks and then discard the part that is another
  // program's. So the reader is repeated with other values in that part, and
  // the race is harmless only if all those runs store the same.
  bool Matters(const Recorder::Race& race) const {
    const Accessor& reader = race.earlier_writes ? race.later : race.earlier;
    if ((race.earlier_writes && race.later_writes) || reader.is_atomic)
      return true;
    std::optional<uint64_t> first;
    return std::ranges::any_of(kPoisons, [&](Poison poison) {
      const launch::Scratch scratch;
      Trial trial = {.poison = poison,
                     .raced_location = reader.location,
                     .raced = race.range};
      Frame repeat = TrialFrame(reader.program, trial);
      repeat.most_iterations = kMostTrialIterations;
      repeat.Run(schedule_.prologue);
      repeat.next = 0;
      repeat.Run(schedule_.body);
      if (!first) first = trial.digest;
      return trial.digest != *first || !trial.has_read_raced ||
             !repeat.fault.status.ok() ||
             repeat.iterations >= repeat.most_iterations;
    });
  }

  // Real kernels often read past the end and then discard the values, which the
  // card allows. So a stray read is an error only if its value matters.
  void JudgeStrays(Frame& frame) {
    const std::vector<Stray> strays = std::exchange(frame.strays, {});
    if (!frame.fault.status.ok() || launch_.is_trial) return;
    frame.AwaitTurn();
    const uint64_t with_zeros = Try(frame, strays[0].step, {});
    for (const auto& [step, location, place] : strays) {
      const auto changes_result = [&, poisoned = step](Poison poison) {
        return Try(frame, strays[0].step, {poison, poisoned}) != with_zeros;
      };
      if (std::ranges::any_of(kPoisons, changes_result)) {
        return frame.Fail(location,
                          absl::OutOfRangeError(absl::StrCat(
                              "it reads out of bounds, from ", place,
                              ", and what it stores depends on that value")));
      }
      const sim::MutexLock lock(mutex_);
      Finding& first =
          unused_strays_.try_emplace(location, Finding{frame.index, place})
              .first->second;
      if (frame.index < first.program) first = {frame.index, place};
    }
  }

  tools::Use UseAt(int location) const {
    return {launch_.op, description_.lines[location].site, launch_.device,
            launch_.stream};
  }

  std::string DescribeRace(const Recorder::Race& race) const {
    std::string place = "an element that they reach through a computed address";
    for (size_t i = call_.arguments.size(); i-- > 0;) {
      const auto& [pointer, storage] = call_.arguments[i];
      const Parameter& parameter = description_.parameters[i];
      if (!parameter.is_written || !storage.Contains(race.range.begin))
        continue;
      place = absl::StrFormat("element %d of `%s`",
                              static_cast<int64_t>(race.range.begin - pointer) /
                                  parameter.pointee_bytes,
                              parameter.name);
    }
    const auto does = [&](const Accessor& accessor, bool writes) {
      return absl::StrCat(NameOf(accessor.program), accessor.is_atomic
                                                        ? " atomically updates"
                                                    : writes ? " writes"
                                                             : " reads");
    };
    return absl::StrFormat("In %s, %s and %s %s.", launch_.op,
                           does(race.earlier, race.earlier_writes),
                           does(race.later, race.later_writes), place);
  }

  absl::Status Conclude() {
    const sim::MutexLock lock(mutex_);
    for (const auto& [location, stray] : unused_strays_) {
      if (executable_.has_noted_stray[location].exchange(true)) continue;
      tools::Report(
          {.kind = tools::Hazard::kStrayRead,
           .later = UseAt(location),
           .detail = absl::StrFormat("In %s, %s reads %s.", launch_.op,
                                     NameOf(stray.program), stray.text)});
    }
    if (!recorder_) return status_;
    *launch_.log = recorder_->Log();
    if (description_.synchronizes) return status_;
    for (const Recorder::Race& race : recorder_->races()) {
      if (!Matters(race)) continue;
      tools::Report({tools::Hazard::kProgramRace, UseAt(race.earlier.location),
                     UseAt(race.later.location), DescribeRace(race)});
      break;
    }
    return status_;
  }

  const Executable& executable_;
  const Description& description_;
  const Schedule& schedule_;
  const Call& call_;
  const sim::Launch& launch_;
  sim::ThreadPool& pool_;
  int threads_ = 1;
  std::optional<Recorder> recorder_;
  std::atomic<int64_t> first_failed_ = INT64_MAX;
  alignas(launch::kCacheLine) std::atomic<int64_t> ended_ = 0;
  // It guards the two members below, and writes of `first_failed_`. Only the
  // lock of the hazards is taken while it is held.
  sim::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
  // The earliest program's unused stray read at each location.
  absl::btree_map<int, Finding> unused_strays_ ABSL_GUARDED_BY(mutex_);
};

class GridKernel final : public sim::Kernel {
 public:
  GridKernel(std::shared_ptr<const Executable> executable, Call call)
      : executable_(std::move(executable)), call_(std::move(call)) {}

  absl::Status Run(const sim::Launch& launch,
                   sim::ThreadPool& pool) const override {
    return GridRun(*executable_, call_, launch, pool).Run();
  }

  bool generated() const override { return executable_->is_generated; }
  bool follows_indices() const override { return true; }

 private:
  const std::shared_ptr<const Executable> executable_;
  const Call call_;
};

}  // namespace

std::shared_ptr<const sim::Kernel> MakeGridKernel(
    std::shared_ptr<const Executable> executable, Call call) {
  return std::make_shared<GridKernel>(std::move(executable), std::move(call));
}

}  // namespace cardless::triton
