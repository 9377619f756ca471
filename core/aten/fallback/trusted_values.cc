#include "core/aten/fallback/trusted_values.h"

#include <ATen/SparseCsrTensorUtils.h>
#include <ATen/core/Tensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/aten/device/arguments.h"

namespace cardless::aten {
namespace {

void CheckIndices(std::string_view op, const at::Tensor& indices, int64_t end) {
  if (indices.numel() == 0) return;
  for (const at::Tensor& extreme : {indices.min(), indices.max()}) {
    const int64_t index = extreme.item().toLong();
    TORCH_CHECK_INDEX(index >= 0 && index < end, op, ": index ", index,
                      " is out of the range [0, ", end, ")");
  }
}

// Each row of the offsets has to hold the bounds of parts of `length` elements.
void CheckOffsets(std::string_view op, const at::Tensor& offsets,
                  int64_t length) {
  CheckIndices(op, offsets, length + 1);
  TORCH_CHECK(offsets.dim() == 0 || offsets.diff().ge(0).all().item().toBool(),
              op, ": offsets may not decrease");
}

void CheckSparseIndices(std::string_view op, const at::Tensor& tensor) {
  if (tensor.is_sparse()) {
    for (int64_t dim = 0; dim < tensor.sparse_dim(); ++dim)
      CheckIndices(op, tensor._indices()[dim], tensor.size(dim));
  } else if (at::sparse_csr::is_sparse_compressed(tensor)) {
    const auto [offsets, indices] =
        at::sparse_csr::getCompressedPlainIndices(tensor);
    const bool is_by_rows =
        tensor.layout() == at::kSparseCsr || tensor.layout() == at::kSparseBsr;
    const bool has_blocks =
        tensor.layout() == at::kSparseBsr || tensor.layout() == at::kSparseBsc;
    const int64_t dim = at::sparse_csr::numBatchDimensions(tensor) + is_by_rows;
    const int64_t block = has_blocks ? tensor.values().size(dim + 1) : 1;
    if (indices.numel() == 0) return;
    CheckOffsets(op, offsets, indices.size(-1));
    CheckIndices(op, indices, tensor.size(dim) / std::max<int64_t>(block, 1));
  }
}

}  // namespace

void CheckTrustedValues(const c10::FunctionSchema& schema,
                        c10::ArrayRef<c10::IValue> arguments) {
  const std::string_view op = schema.name();
  for (size_t i = 0; i < InputsOf(schema).size(); ++i) {
    MapTensors(arguments[i], [&](const at::Tensor& tensor) {
      CheckSparseIndices(op, tensor);
      return tensor;
    });
  }

  const auto named = [&](const char* name) -> const c10::IValue& {
    return arguments[schema.argumentIndexWithName(name).value()];
  };
  if (op == "aten::segment_reduce" && named("offsets").isTensor()) {
    CheckOffsets(op, named("offsets").toTensor(),
                 named("data").toTensor().size(named("axis").toInt()));
  } else if (op == "aten::_convert_indices_from_coo_to_csr") {
    CheckIndices(op, named("self").toTensor(), named("size").toInt());
  } else if (op == "aten::_convert_indices_from_csr_to_coo") {
    CheckOffsets(op, named("crow_indices").toTensor(),
                 named("col_indices").toTensor().size(-1));
  } else if (op == "aten::_linalg_eigvals" || op == "aten::linalg_eigvals") {
    TORCH_CHECK(named("self").toTensor().isfinite().all().item().toBool(), op,
                ": input tensor should not contain infs or NaNs");
  }
}

}  // namespace cardless::aten
