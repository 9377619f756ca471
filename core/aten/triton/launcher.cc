#include "core/aten/triton/launcher.h"

#include <ATen/record_function.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/container/node_hash_set.h"
#include "absl/strings/str_cat.h"
#include "core/aten/device/allocator.h"
#include "core/aten/device/capture.h"
#include "core/aten/device/device.h"
#include "core/aten/device/errors.h"
#include "core/aten/device/operand.h"
#include "core/aten/device/pinned_memory.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/raw_pointers.h"
#include "core/aten/plugin_host/host_services.h"
#include "core/launch/footprint.h"
#include "sim/mutex.h"

namespace cardless::aten {
namespace {

using sim::AddressRange;
using triton::Parameter;

// Launch records and findings refer to the name after its kernel is gone.
const std::string& LastingName(std::string_view name) {
  static sim::Mutex mutex;  // It guards `names`.
  static absl::NoDestructor<absl::node_hash_set<std::string>> names;
  const sim::MutexLock lock(mutex);
  return *names->insert(absl::StrCat("triton::", name)).first;
}

AddressRange RangeOf(const void* data, size_t bytes) {
  const auto begin = reinterpret_cast<uintptr_t>(data);
  return {begin, data == nullptr ? begin : begin + bytes};
}

void ForEachUsableBlock(auto visit) {
  sim::Machine& machine = Runtime().machine();
  for (int i = 0; i < machine.device_count(); ++i) {
    machine.device(i).allocator().ForEachUsable(
        [&](const sim::Block& block, int64_t bytes) {
          visit(RangeOf(block.data(), bytes), block.id());
        });
  }
}

// The tensors may be freed before the launch runs, so they are listed now.
std::vector<AddressRange> ReachableMemory(const triton::Call& call) {
  std::vector<AddressRange> ranges;
  ForEachUsableBlock(
      [&](AddressRange range, auto) { ranges.push_back(range); });
  // An argument may be pinned, or belong to another process.
  for (const triton::Argument& argument : call.arguments) {
    const auto has_it = [&](AddressRange range) {
      return range.Contains(argument.storage.begin);
    };
    if (argument.storage.begin != 0 && std::ranges::none_of(ranges, has_it))
      ranges.push_back(argument.storage);
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  return ranges;
}

uint64_t BitsOf(double number, Dtype dtype) {
  uint64_t bits = 0;
  VisitDtype<kFloats>(dtype, [&]<typename T>() {
    const T value = CastElement<T>(number);
    std::memcpy(&bits, &value, sizeof value);
  });
  return bits;
}

// Builds the record and the arguments of one launch.
class Binder {
 public:
  Binder(int device, sim::Launch& launch, triton::Call& call)
      : device_(device), launch_(launch), call_(call) {}

  // Returns false if the card cannot reach the argument.
  bool Add(const Parameter& parameter, const TritonArgument& argument) {
    triton::Argument& bound = call_.arguments.emplace_back();
    if (const auto* tensor = std::get_if<at::TensorBase>(&argument))
      return AddTensor(parameter, *tensor, bound);
    const auto* number = std::get_if<double>(&argument);
    bound.bits = number != nullptr ? BitsOf(*number, parameter.dtype)
                                   : std::get<uint64_t>(argument);
    if (parameter.pointee_bytes == 0 || bound.bits == 0) return true;
    ForEachUsableBlock([&](AddressRange range, sim::AllocationId id) {
      if (!range.Contains(bound.bits)) return;
      bound.storage = range;
      AddOperand(parameter, WholeOf(range, id, kCardlessU8));
    });
    return true;
  }

 private:
  static sim::Operand WholeOf(AddressRange range, sim::AllocationId id,
                              Dtype dtype) {
    const auto bytes = static_cast<int64_t>(range.end - range.begin);
    if (bytes % SizeOf(dtype) != 0) dtype = kCardlessU8;
    return {.dtype = static_cast<uint8_t>(dtype),
            .element_bytes = static_cast<uint8_t>(SizeOf(dtype)),
            .allocation = id,
            .data = triton::ToPointer(range.begin),
            .sizes = {bytes / SizeOf(dtype)},
            .strides = {1}};
  }

  bool AddTensor(const Parameter& parameter, const at::TensorBase& tensor,
                 triton::Argument& bound) {
    const c10::Storage& storage = tensor.storage();
    const AddressRange range =
        RangeOf(storage.data_ptr().get(), storage.nbytes());
    bound.bits = range.begin + tensor.storage_offset() * tensor.element_size();
    if (parameter.escapes) NoteRawPointer(*storage.unsafeGetStorageImpl());
    if (IsOurs(storage.device()) && storage.device().index() == device_) {
      const sim::Block* block = BlockOf(storage.data_ptr());
      bound.storage = range;
      AddOperand(
          parameter,
          WholeOf(range, block != nullptr ? block->id() : sim::kHostMemory,
                  ToDtype(tensor.scalar_type()).value_or(kCardlessU8)));
      return true;
    }
    std::shared_ptr<const void> pinned =
        PinnedBlockAt(storage.data_ptr().get());
    if (pinned == nullptr)
      return tensor.numel() == 0 ||
             !(parameter.is_read || parameter.is_written);
    bound.storage = range;
    // The host may go on using the other parts of a pinned buffer.
    AddOperand(parameter, ToOperand(tensor, sim::Access::kRead));
    launch_.keepalive =
        std::make_shared<std::array<std::shared_ptr<const void>, 2>>(
            std::array{std::move(launch_.keepalive), std::move(pinned)});
    return true;
  }

  void AddOperand(triton::Usage usage, sim::Operand operand) {
    if (operand.data == nullptr || !(usage.is_read || usage.is_written)) return;
    operand.access = !usage.is_written ? sim::Access::kRead
                     : usage.is_read   ? sim::Access::kReadWrite
                                       : sim::Access::kScatter;
    for (sim::Operand& known : launch_.operands) {
      if (!launch::IsSameView(known, operand)) continue;
      if (known.access != operand.access)
        known.access = sim::Access::kReadWrite;
      return;
    }
    launch_.operands.push_back(std::move(operand));
  }

  const int device_;
  sim::Launch& launch_;
  triton::Call& call_;
};

}  // namespace

TritonLauncher::TritonLauncher(
    std::string text, std::string_view name,
    std::vector<std::string> parameter_names,
    absl::FunctionRef<sim::Site(const std::string& file, int line)> number_site)
    : op_(LastingName(name)), counters_(runtime::CountersOf(op_)) {
  static const CardlessHost kHost = HostServices();
  kernel_ = Check(triton::Kernel::Load(
      std::move(text), op_, std::move(parameter_names), number_site, kHost));
}

const Parameter* TritonLauncher::Launch(
    std::array<int32_t, 3> grid, sim::Stream& stream,
    std::span<const TritonArgument> arguments) const {
  const triton::Description& description = kernel_->description();
  const bool uses_tables =
      description.anywhere.is_read || description.anywhere.is_written;
  sim::Launch launch = {
      .op = op_,
      .computes_addresses = true,
      .has_hidden_effects = uses_tables || description.prints};
  triton::Call call = {grid};
  Binder binder(stream.device(), launch, call);
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!binder.Add(parameters()[i], arguments[i])) return &parameters()[i];
  }
  if (std::ranges::min(grid) <= 0) return nullptr;
  TORCH_CHECK_VALUE(int64_t{grid[0]} * grid[1] <= (int64_t{1} << 40) / grid[2],
                    op_, ": cardless runs grids of at most 2^40 programs");

  RECORD_FUNCTION(op_, {});
  runtime::CountedCall counted(counters_);
  launch::Compiler& compiler = Runtime().compiler(Runtime().compile_mode());
  const auto bind = [uses_tables, &compiler,
                     kernel = kernel_](triton::Call call) {
    if (uses_tables) call.reachable = ReachableMemory(call);
    return Check(kernel->Bind(compiler, std::move(call)));
  };
  GraphCapture* capture = uses_tables ? GraphCapture::Of(stream) : nullptr;
  launch.kernel = bind(call);
  counted.Ran(launch.kernel->generated());
  if (capture == nullptr) {
    Submit(stream, std::move(launch));
  } else {
    // By the time of a replay, a table may name tensors that do not exist yet.
    capture->Add(stream,
                 {.launch = launch, .action = [=](Replaying& replaying) {
                    sim::Launch replay = launch;
                    replay.kernel = bind(call);
                    Submit(replaying.stream, std::move(replay));
                  }});
  }
  counted.Finish();
  return nullptr;
}

}  // namespace cardless::aten
