#include "core/aten/device/generator.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/PhiloxRNGEngine.h>
#include <c10/core/GeneratorImpl.h>

#include <cstdint>
#include <cstring>
#include <mutex>
#include <vector>

#include "absl/base/no_destructor.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"

namespace cardless::aten {
namespace {

// Philox gives four words for each counter. The offset counts words.
constexpr int kWordsPerCounter = 4;

class PhiloxGenerator final : public c10::GeneratorImpl {
 public:
  explicit PhiloxGenerator(c10::DeviceIndex device)
      : GeneratorImpl({kDeviceType, device},
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void set_current_seed(uint64_t seed) override {
    if (!IsFixedByCapture(seed)) state_ = {seed, 0};
  }
  uint64_t current_seed() const override { return state_.seed; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(true));
    return state_.seed;
  }

  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset % kWordsPerCounter == 0,
                "offset must be a multiple of 4");
    state_.offset = offset;
  }
  uint64_t get_offset() const override { return state_.offset; }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes =
        at::detail::empty_cpu({sizeof state_}, at::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof state_);
    return bytes.getIntrusivePtr();
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    // A state may also be just a seed.
    TORCH_CHECK(
        bytes.numel() == sizeof state_ || bytes.numel() == sizeof state_.seed,
        "RNG state is wrong size: expected 16 bytes, but got ", bytes.numel());
    uint64_t words[2] = {};
    std::memcpy(words, bytes.data(), bytes.numel());
    IsFixedByCapture(words[0]);
    set_offset(words[1]);
    state_.seed = words[0];
  }

 private:
  // A replay uses the seed that the generator has by then, so the seed cannot
  // be changed during a capture.
  bool IsFixedByCapture(uint64_t seed) const {
    if (runtime::Runtime::IfStarted() == nullptr ||
        GraphCapture::Of(CurrentStream(-1)) == nullptr ||
        (device().has_index() && device().index() != CurrentDevice())) {
      return false;
    }
    TORCH_CHECK(seed == state_.seed, runtime::Runtime::vendor().card,
                "GeneratorImpl::set_current_seed can be called during stream "
                "capture only if new seed is the same as the original seed.");
    return true;
  }

  PhiloxGenerator* clone_impl() const override {
    auto* clone = new PhiloxGenerator(device().index());
    clone->state_ = state_;
    return clone;
  }

  sim::Philox state_ = {c10::default_rng_seed_val, 0};
};

}  // namespace

const at::Generator& DefaultGenerator(c10::DeviceIndex device) {
  // There is one for every possible device, so that seeding does not have to
  // start the runtime.
  static const absl::NoDestructor<std::vector<at::Generator>> kGenerators([] {
    std::vector<at::Generator> generators;
    for (c10::DeviceIndex i = 0; i < sim::Machine::kMaxDevices; ++i) {
      generators.push_back(at::make_generator<PhiloxGenerator>(i));
      generators.back().seed();
    }
    return generators;
  }());
  TORCH_CHECK(device >= -1 && device < sim::Machine::kMaxDevices,
              "Invalid device id ", +device);
  return (*kGenerators)[device == -1 ? CurrentDevice() : device];
}

at::Generator NewGenerator(c10::DeviceIndex device) {
  if (device != -1) ResolveDevice(device);
  return at::make_generator<PhiloxGenerator>(device);
}

// Each launch has one counter of every subsequence, and its words run across
// the subsequences. So what it reserves does not depend on its size.
sim::Philox ReserveRandom(const at::Generator& generator,
                          c10::DeviceIndex device) {
  at::Generator source =
      generator.defined() ? generator : DefaultGenerator(device);
  TORCH_CHECK(IsOurs(source.device()), "Expected a '", kDeviceType,
              "' device type for generator but found '", source.device().type(),
              "'");
  if (GraphCapture* capture = GraphCapture::Of(CurrentStream(device)))
    capture->NoteDraw(source);
  const std::scoped_lock lock(source.mutex());
  const sim::Philox reserved = {source.current_seed(), source.get_offset()};
  source.set_offset(reserved.offset + kWordsPerCounter);
  return reserved;
}

uint32_t FirstRandomWord(sim::Philox philox) {
  return at::Philox4_32(philox.seed, 0, philox.offset / kWordsPerCounter)();
}

}  // namespace cardless::aten
