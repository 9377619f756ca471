#include "core/aten/shared_memory.h"

#include <c10/util/error.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <memory>
#include <utility>

#include "core/aten/allocator.h"
#include "core/aten/device.h"
#include "core/aten/queue.h"

namespace cardless::aten {
namespace {

struct Mapping {
  Mapping(int descriptor, size_t bytes)
      : descriptor(descriptor),
        bytes(bytes),
        address(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                     descriptor, 0)) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    munmap(address, bytes);
    close(descriptor);
  }

  int descriptor;
  size_t bytes;
  void* address;
};

struct SharedBlock {
  std::shared_ptr<const Mapping> mapping;
  c10::DataPtr original;  // Unused, but it keeps the memory counted.
};

void FreeShared(void* context) {
  const std::unique_ptr<SharedBlock> block(static_cast<SharedBlock*>(context));
  if (runtime::Runtime* runtime = runtime::Runtime::IfStarted()) {
    runtime->scheduler().KeepUntilDrained(block->mapping);
  }
}

c10::DataPtr MapShared(int descriptor, size_t bytes, c10::Device device) {
  auto mapping = std::make_shared<const Mapping>(descriptor, bytes);
  TORCH_CHECK(mapping->address != MAP_FAILED, "cannot map ", bytes,
              " bytes of shared memory: ", c10::utils::str_error(errno));
  return {mapping->address, new SharedBlock{mapping, {}}, FreeShared, device};
}

SharedBlock* SharedBlockOf(const c10::DataPtr& data) {
  return data.cast_context<SharedBlock>(FreeShared);
}

}  // namespace

int Share(const c10::Storage& storage) {
  SynchronizeDevice(storage.device().index());
  if (SharedBlockOf(storage.data_ptr()) == nullptr) {
    const int descriptor = memfd_create("cardless", MFD_CLOEXEC);
    TORCH_CHECK(
        descriptor >= 0 &&
            ftruncate(descriptor, static_cast<off_t>(storage.nbytes())) == 0,
        "cannot make shared memory: ", c10::utils::str_error(errno));
    c10::DataPtr shared =
        MapShared(descriptor, storage.nbytes(), storage.device());
    std::memcpy(shared.mutable_get(), storage.data(), storage.nbytes());
    SharedBlock* block = SharedBlockOf(shared);
    block->original = storage.set_data_ptr(std::move(shared));
  }
  return SharedBlockOf(storage.data_ptr())->mapping->descriptor;
}

c10::Storage OpenShared(int descriptor, size_t bytes, c10::DeviceIndex device) {
  const c10::Device target(
      kDeviceType, static_cast<c10::DeviceIndex>(SimDevice(device).index()));
  return {c10::Storage::use_byte_size_t(), bytes,
          MapShared(descriptor, bytes, target), &DeviceAllocator(),
          /*resizable=*/false};
}

}  // namespace cardless::aten
