#include "core/tools/trace/summary.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/tools/hazards.h"

namespace cardless::tools::trace {
namespace {

using Sample = Summary::Sample;

constexpr size_t kMostSamples = 1024;

double Seconds(sim::Clock::duration time) {
  return std::chrono::duration<double>(time).count();
}

void Append(std::vector<Sample>& samples, const Sample& sample, double period) {
  if (samples.empty() || sample.seconds >= samples.back().seconds + period)
    return samples.push_back(sample);
  Sample& last = samples.back();
  last.allocated = std::max(last.allocated, sample.allocated);
  last.reserved = std::max(last.reserved, sample.reserved);
}

}  // namespace

void Summary::OnRun(const sim::Launch& launch, const Timing& timing) {
  const sim::MutexLock lock(mutex_);
  Cost& cost = totals_.ops[launch.op];
  ++cost.count;
  cost.host_seconds += Seconds(timing.end - timing.start);
  cost.estimated_seconds += timing.estimate.value_or(0);
}

void Summary::AfterWait(sim::Clock::duration time) {
  const sim::Site site = CurrentSite();
  const sim::MutexLock lock(mutex_);
  Cost& cost = totals_.waits[site];
  ++cost.count;
  cost.host_seconds += Seconds(time);
}

void Summary::OnAllocate(const sim::Block& block, int64_t) {
  const sim::Site site = CurrentSite();
  const sim::MutexLock lock(mutex_);
  sites_[block.id()] = site;
  Count(block, site, 1);
}

void Summary::OnFree(const sim::Block& block) {
  const sim::MutexLock lock(mutex_);
  Count(block, sites_.extract(block.id()).mapped(), -1);
}

Summary::Totals Summary::Read() {
  const sim::MutexLock lock(mutex_);
  for (auto& [device, ledger] : ledgers_)
    ledger.KeepPeak(totals_.devices[device]);
  return totals_;
}

// The holders are copied only once memory stops growing, since most allocations
// until then are new peaks.
void Summary::Ledger::KeepPeak(Memory& memory) {
  if (std::exchange(is_at_new_peak, false)) memory.held_at_peak = held;
}

void Summary::Count(const sim::Block& block, sim::Site site, int64_t sign) {
  const sim::Allocator& allocator = block.allocator();
  Ledger& ledger = ledgers_[allocator.device()];
  Memory& memory = totals_.devices[allocator.device()];
  if (sign < 0) ledger.KeepPeak(memory);
  Held& held = ledger.held[site];
  held.bytes += sign * block.size();
  held.blocks += sign;
  if (held.blocks == 0) ledger.held.erase(site);
  ledger.allocated += sign * block.size();
  if (ledger.allocated > memory.peak) {
    memory.peak = ledger.allocated;
    memory.peak_site = site;
    ledger.is_at_new_peak = true;
  }

  const int64_t reserved =
      allocator.stats().current(sim::MemoryStats::kReservedBytes);
  memory.peak_reserved = std::max(memory.peak_reserved, reserved);
  Append(memory.samples,
         {Seconds(sim::Clock::now() - start_), ledger.allocated, reserved},
         ledger.sample_seconds);
  while (memory.samples.size() > kMostSamples) {
    ledger.sample_seconds *= 2;
    for (const Sample& sample : std::exchange(memory.samples, {}))
      Append(memory.samples, sample, ledger.sample_seconds);
  }
}

}  // namespace cardless::tools::trace
