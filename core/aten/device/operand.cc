#include "core/aten/device/operand.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <c10/util/Exception.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <type_traits>

#include "core/aten/device/allocator.h"

namespace cardless::aten {
namespace {

constexpr at::ScalarType kScalarTypes[kDtypeCountWithStorage] = {
    at::kBool,           at::kByte,          at::kChar,
    at::kShort,          at::kInt,           at::kLong,
    at::kHalf,           at::kBFloat16,      at::kFloat,
    at::kDouble,         at::kFloat8_e4m3fn, at::kFloat8_e5m2,
    at::kFloat8_e8m0fnu, at::kInt4,          at::kComplexHalf,
    at::kComplexFloat,   at::kComplexDouble};

}  // namespace

std::optional<Dtype> ToDtype(at::ScalarType type) {
  static constexpr auto kDtypes = [] {
    std::array<std::optional<Dtype>, c10::NumScalarTypes> dtypes;
    for (int dtype = 0; dtype < kDtypeCount; ++dtype) {
      dtypes[static_cast<size_t>(kScalarTypes[dtype])] =
          static_cast<Dtype>(dtype);
    }
    return dtypes;
  }();
  return kDtypes[static_cast<size_t>(type)];
}

std::optional<Dtype> ToStorageDtype(at::ScalarType type, uint64_t accepted) {
  for (int dtype = kDtypeCount; dtype < kDtypeCountWithStorage; ++dtype) {
    if (kScalarTypes[dtype] == type && (accepted >> dtype & 1) != 0)
      return static_cast<Dtype>(dtype);
  }
  return std::nullopt;
}

at::ScalarType ToScalarType(Dtype dtype) {
  TORCH_CHECK(static_cast<unsigned>(dtype) < kDtypeCountWithStorage,
              "there is no dtype ", static_cast<int>(dtype));
  return kScalarTypes[dtype];
}

void SetMemory(sim::Operand& operand, const at::TensorBase& tensor,
               sim::Access access) {
  const c10::Storage& storage = tensor.storage();
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(),
      tensor.storage_offset());
  TORCH_CHECK(needed <= storage.nbytes(), "a tensor of shape ", tensor.sizes(),
              " needs ", needed, " bytes, but its storage was resized to ",
              storage.nbytes(), " or was never that large");
  operand.access = access;
  operand.dtype = ToDtype(tensor.scalar_type()).value_or(kCardlessU8);
  operand.element_bytes = tensor.element_size();
  const sim::Block* block = BlockOf(storage.data_ptr());
  if (block != nullptr) operand.allocation = block->id();
  // A host tensor may be copy-on-write, and only a mutable pointer unshares it.
  // For a device tensor, that request would count as a write by the host.
  operand.data =
      static_cast<std::byte*>(access == sim::Access::kRead || block != nullptr
                                  ? const_cast<void*>(tensor.const_data_ptr())
                                  : tensor.mutable_data_ptr());
}

sim::Operand ToOperand(const at::TensorBase& tensor, sim::Access access) {
  sim::Operand operand;
  SetMemory(operand, tensor, access);
  operand.sizes.assign(tensor.sizes().begin(), tensor.sizes().end());
  operand.strides.assign(tensor.strides().begin(), tensor.strides().end());
  return operand;
}

sim::Operand ToOperand(const at::TensorBase& tensor, sim::Access access,
                       at::IntArrayRef shape) {
  sim::Operand operand = ToOperand(tensor, access);
  if (tensor.sizes() == shape) return operand;
  const auto expanded = at::inferExpandGeometry_dimvector(
      tensor.sizes(), tensor.strides(), shape);
  operand.sizes.assign(shape.begin(), shape.end());
  operand.strides.assign(expanded.strides.begin(), expanded.strides.end());
  return operand;
}

void CaptureNumber(sim::Operand& operand, const c10::Scalar& number,
                   Dtype through) {
  operand.access = sim::Access::kCaptured;
  operand.dtype = LaneType(through);
  operand.element_bytes = SizeOf(LaneType(through));
  VisitDtype(through, [&]<typename T>() {
    const T rounded = number.isFloatingPoint()
                          ? CastElement<T>(number.toDouble())
                          : CastElement<T>(number.toLong());
    const auto lane = CastElement<LaneOf<T>>(rounded);
    std::memcpy(operand.value, &lane, sizeof lane);
  });
}

void CaptureParameter(sim::Operand& operand, const c10::Scalar& number,
                      Dtype dtype) {
  VisitDtype(dtype, [&]<typename T>() {
    // This conversion throws the CPU's error if the number is out of range.
    number.to<c10::impl::ScalarTypeToCPPTypeT<kScalarTypes[kDtypeOf<T>]>>();
  });
  CaptureNumber(operand, number, IsFloat(dtype) ? LaneType(dtype) : dtype);
}

}  // namespace cardless::aten
