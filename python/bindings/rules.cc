// Connects the rules' gate to Python, which has the rules.

#include "core/aten/rules/rules.h"

#include <ATen/native/TypeProperties.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/jit/python/pybind_utils.h>
#include <torch/csrc/utils/pybind.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/aten/device/device.h"
#include "core/aten/device/formats.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/waits.h"
#include "core/aten/dispatch/tensor_ops.h"
#include "core/aten/rules/composites.h"
#include "core/aten/rules/saturation.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using Format = std::optional<std::pair<std::string, std::vector<int64_t>>>;

// These references are never released.
py::handle judge, make_operand;

Format DescribeFormat(const at::Tensor& tensor) {
  const auto format = aten::FormatOf(tensor);
  return format ? Format({format->name, format->sizes}) : std::nullopt;
}

py::object Describe(const c10::IValue& value, const c10::Type& type) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return py::none();
    return make_operand(tensor.scalar_type(), tensor.sizes().vec(),
                        !tensor.is_cpu(), tensor.is_contiguous(),
                        aten::IsTransposed(tensor), DescribeFormat(tensor));
  }
  if (value.isList()) {
    py::list items;
    for (const c10::IValue& item : value.toListRef())
      items.append(Describe(item, type));
    return items;
  }
  if (value.isNone()) return py::none();
  if (type.kind() == c10::TypeKind::OptionalType)
    return Describe(value, *type.containedType(0));
  if (type.kind() == c10::TypeKind::ScalarTypeType)
    return py::cast(value.toScalarType());
  if (type.kind() == c10::TypeKind::MemoryFormatType)
    return py::cast(value.toMemoryFormat());
  if (value.isBool()) return py::cast(value.toBool());
  if (value.isInt()) return py::cast(value.toInt());
  if (value.isDouble()) return py::cast(value.toDouble());
  if (value.isDevice()) return py::cast(value.toDevice());
  if (value.isString()) return py::cast(value.toStringRef());
  return py::ellipsis();
}

// The dtype that a pointwise op would compute in.
std::optional<at::ScalarType> Promoted(const c10::FunctionSchema& schema,
                                       std::span<const c10::IValue> arguments) {
  at::native::ResultTypeState state;
  try {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const c10::Argument& argument = schema.arguments()[i];
      if (argument.kwarg_only()) break;
      if (arguments[i].isTensor()) {
        state = at::native::update_result_type_state(arguments[i].toTensor(),
                                                     state);
      } else if (arguments[i].isScalar() &&
                 c10::NumberType::get()->isSubtypeOf(*argument.type())) {
        state = at::native::update_result_type_state(arguments[i].toScalar(),
                                                     state);
      }
    }
    const at::ScalarType dtype = at::native::result_type(state);
    if (dtype != at::ScalarType::Undefined) return dtype;
  } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): there is none.
  }
  return std::nullopt;
}

// python/cardless/_checks/judge.py documents the values in `instead` and
// `results`.
std::shared_ptr<const aten::Changes> ChangesOf(
    const c10::FunctionSchema& schema, const py::dict& instead,
    const py::dict& results) {
  if (instead.empty() && results.empty()) return nullptr;
  auto changes = std::make_shared<aten::Changes>();
  for (const auto& [name, value] : instead) {
    const auto index = schema.argumentIndexWithName(name.cast<std::string>());
    TORCH_CHECK(index.has_value(), "A rule changes the argument ", name,
                ", which ", schema.name(), " does not have");
    const c10::Argument& argument = schema.arguments()[*index];
    if (py::isinstance<py::ellipsis>(value)) {
      changes->tiled.push_back(*index);
    } else if (THPDtype_Check(value.ptr()) &&
               !c10::IntType::get()->isSubtypeOf(*argument.type())) {
      changes->casts.emplace_back(*index, value.cast<at::ScalarType>());
    } else {
      changes->replacements.emplace_back(
          *index, torch::jit::toIValue(value, argument.real_type()));
    }
  }
  for (const auto& [key, value] : results) {
    const auto index = key.cast<size_t>();
    TORCH_CHECK(index < schema.returns().size(), "A rule changes result ",
                index, ", which ", schema.name(), " does not have");
    if (THPDtype_Check(value.ptr())) {
      changes->result_casts.emplace_back(index, value.cast<at::ScalarType>());
    } else {
      changes->result_formats.emplace_back(index, value.cast<std::string>());
    }
  }
  return changes;
}

aten::Verdict Judge(const c10::FunctionSchema& schema,
                    std::span<const c10::IValue> arguments,
                    const aten::Circumstances& now) {
  if (Py_IsInitialized() == 0) return {};
  const py::gil_scoped_acquire gil;
  py::dict described;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    described[py::str(argument.name())] =
        Describe(arguments[i], *argument.real_type());
  }
  const py::object verdict =
      judge(schema.name(), schema.overload_name(), described,
            Promoted(schema, arguments), now.jit, now.is_capturing, now.within);
  return {verdict.attr("is_cacheable").cast<bool>(),
          verdict.attr("is_sized").cast<bool>(),
          verdict.attr("saturates").cast<bool>(),
          verdict.attr("is_on_host").cast<bool>(),
          verdict.attr("narrows").cast<bool>(),
          ChangesOf(schema, verdict.attr("instead"), verdict.attr("results"))};
}

}  // namespace

void BindRules(py::module_& module) {
  module.def("set_judge", [](py::function decide, py::object operand) {
    judge = decide.release();
    make_operand = operand.release();
    aten::SetJudge(Judge);
  });
  module.def("rule_composites", aten::RuleComposites);
  module.def("exchange_rules_lifted", aten::ExchangeRulesLifted);
  module.def("call_unseen", [](const py::function& function) {
    const aten::LiftedRules lifted;
    const aten::Staging staging;
    const aten::UnseenWaits unseen;
    return function();
  });
  module.def("read_overflow_flag", aten::ReadOverflowFlag);
  module.def("forget_verdicts", aten::ForgetVerdicts);
  module.def("name_composites", aten::NameComposites);
  module.def("set_may_fill_new_memory", aten::SetMayFillNewMemory);
  module.def("internal_format", DescribeFormat);
  module.def("set_internal_format", [](const at::Tensor& tensor,
                                       const Format& format) {
    aten::SetFormat(tensor, format ? std::make_shared<aten::InternalFormat>(
                                         format->first, format->second)
                                   : nullptr);
  });
}

}  // namespace cardless::python
