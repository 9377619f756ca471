#include "core/aten/device/sleep.h"

#include <chrono>
#include <memory>
#include <thread>

#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/queue.h"

namespace cardless::aten {

void Sleep(sim::Stream& stream, std::chrono::nanoseconds time) {
  if (GraphCapture* capture = GraphCapture::Of(stream)) {
    return capture->Add(stream, {.action = [time](Replaying& replaying) {
                          Sleep(replaying.stream, time);
                        }});
  }
  // Starts a timer when the stream gets there, and so holds up no other stream.
  struct Timer : sim::Kernel {
    absl::Status Run(const sim::Launch&, sim::ThreadPool&) const override {
      std::thread([time = time, alarm = alarm] {
        std::this_thread::sleep_for(time);
        Runtime().scheduler().Fire(*alarm);
      }).detach();
      return absl::OkStatus();
    }

    std::chrono::nanoseconds time;
    std::shared_ptr<sim::Signal> alarm = std::make_shared<sim::Signal>();
  };
  const auto timer = std::make_shared<Timer>();
  timer->time = time;
  Submit(stream, {.op = "sleep", .kernel = timer});
  Submit(stream, {.op = "sleep", .awaits = timer->alarm});
}

}  // namespace cardless::aten
