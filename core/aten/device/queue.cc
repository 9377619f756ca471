#include "core/aten/device/queue.h"

#include <ATen/Parallel.h>
#include <torch/csrc/autograd/graph_task.h>

#include <atomic>
#include <memory>
#include <utility>

#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/owners.h"
#include "core/tools/hazards.h"
#include "core/tools/observer.h"
#include "core/tools/trace/tally.h"

namespace cardless::aten {
namespace {

using tools::Observer;
using tools::Observers;

thread_local int staging_depth = 0;

// PyTorch keeps its thread count for each thread, and autograd's threads never
// see a change. So they use the count of the thread that last ran an op outside
// a backward pass.
int ThreadCount() {
  static std::atomic<int> latest = at::get_num_threads();
  if (torch::autograd::get_current_graph_task_id() != -1) return latest;
  const int threads = at::get_num_threads();
  latest.store(threads, std::memory_order_relaxed);
  return threads;
}

void Announce(sim::Launch& launch) {
  launch.owner = CurrentOwner();
  launch.threads = ThreadCount();
  launch.is_staging = staging_depth > 0;
  Observers::ForEach([&](Observer& each) { each.OnLaunch(launch); });
}

}  // namespace

void Submit(sim::Stream& stream, sim::Launch&& launch) {
  runtime::Runtime& runtime = Runtime();
  Announce(launch);
  if (Observers::Any(
          [&](Observer& each) { return each.TakeLaunch(stream, launch); })) {
    return;
  }
  CheckHostHasRoom(stream, launch);
  tools::trace::CountLaunch(launch);
  Check(runtime.scheduler().Submit(stream, std::move(launch)));
  if (runtime.settings().launches_block)
    Check(runtime.scheduler().Synchronize(stream));
  tools::DeliverWaiting();
}

void Stamp(sim::Launch& launch) {
  Announce(launch);
  tools::trace::CountLaunch(launch);
}

// Before this throws, it gives the pages of the allocators' cached blocks back
// to the host.
void CheckHostHasRoom(const sim::Stream& stream, const sim::Launch& launch) {
  runtime::Runtime& runtime = Runtime();
  sim::Machine& machine = runtime.machine();
  if (runtime.settings().is_dry_run ||
      machine.host_budget().Admit(stream, launch).ok())
    return;
  for (int i = 0; i < machine.device_count(); ++i)
    Check(machine.scheduler().SynchronizeDevice(i));
  for (int i = 0; i < machine.device_count(); ++i)
    machine.device(i).allocator().ReturnCachedPages();
  Check(machine.host_budget().Admit(stream, launch));
}

Staging::Staging() { ++staging_depth; }
Staging::~Staging() { --staging_depth; }

std::shared_ptr<sim::Signal> Record(sim::Stream& stream) {
  std::shared_ptr<sim::Signal> signal = Runtime().scheduler().Record(stream);
  Observers::ForEach([&](Observer& each) { each.OnRecord(stream, signal); });
  return signal;
}

void Await(sim::Stream& stream, std::shared_ptr<sim::Signal> signal) {
  if (!Observers::Any(
          [&](Observer& each) { return each.TakeAwait(stream, signal); })) {
    Runtime().scheduler().Await(stream, std::move(signal));
  }
}

void WaitForStream(sim::Stream& waiter, sim::Stream& other) {
  Await(waiter, Record(other));
}

}  // namespace cardless::aten
