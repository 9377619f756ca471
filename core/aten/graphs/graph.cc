#include "core/aten/graphs/graph.h"

#include <ATen/record_function.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "core/aten/device/device.h"
#include "core/aten/device/queue.h"

namespace cardless::aten {

Graph::Graph(int64_t pool, CaptureMode mode)
    : pool_(pool), device_(CurrentDevice()) {
  sim::Stream& stream = CurrentStream(device_);
  TORCH_CHECK(stream.id() != 0, runtime::Runtime::vendor().card,
              " graphs must be captured on a non-default stream. They may be "
              "replayed on any.");
  capture_.emplace(stream, pool, mode);
  SimDevice(device_).allocator().RetainPool(pool_, true);
}

Graph::~Graph() {
  if (runtime::Runtime::InForkedChild()) return;
  Runtime().scheduler().KeepUntilDrained(
      std::make_shared<decltype(Recording::memory)>(
          std::move(recording_.memory)));
  SimDevice(device_).allocator().RetainPool(pool_, false);
}

void Graph::EndCapture() {
  TORCH_CHECK(capture_.has_value(),
              "capture_end() called before capture_begin().");
  const absl::Cleanup end = [&] { capture_.reset(); };
  recording_ = capture_->Finish();
  TORCH_CHECK(&CurrentStream(-1) == &capture_->origin(),
              "Capture must end on the same stream it began on.");
}

void Graph::Replay() {
  RECORD_FUNCTION("graph_replay", {});
  Replaying replaying = {CurrentStream(device_)};
  TORCH_CHECK(GraphCapture::Of(replaying.stream) == nullptr,
              "Cannot prepare for replay during capturing stage.");
  std::vector<sim::Philox> firsts;
  for (auto& [generator, first, count] : recording_.draws) {
    const std::scoped_lock lock(generator.mutex());
    firsts.push_back({generator.current_seed(), generator.get_offset()});
    generator.set_offset(firsts.back().offset + count);
  }
  for (const Recording::Step& step : recording_.steps) {
    if (step.action) {
      step.action(replaying);
      continue;
    }
    sim::Launch launch = step.launch;
    if (launch.philox) {
      launch.philox->seed = firsts[step.draws].seed;
      launch.philox->offset += firsts[step.draws].offset;
    }
    Submit(replaying.stream, std::move(launch));
  }
}

}  // namespace cardless::aten
