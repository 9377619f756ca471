// Connects the rules' gate and the tools' hazards to Python, which has the
// rules and words the findings.

#include <ATen/native/TypeProperties.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <semaphore.h>
#include <torch/csrc/utils/pybind.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/hash/hash.h"
#include "core/aten/device/device.h"
#include "core/aten/device/queue.h"
#include "core/aten/device/waits.h"
#include "core/aten/rules/composites.h"
#include "core/aten/rules/rules.h"
#include "core/aten/rules/saturation.h"
#include "core/tools/hazards.h"
#include "core/tools/trace/tally.h"
#include "python/bindings/bindings.h"

namespace cardless::python {
namespace {

namespace py = pybind11;
using tools::Hazard;
using tools::Use;

// These references are never released.
py::handle judge, make_operand, locate, deliver;
// This is posted for each new hazard. It is a semaphore because a signal
// handler may post it.
sem_t news;

py::object Describe(const c10::IValue& value, const c10::Type& type) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return py::none();
    return make_operand(tensor.scalar_type(), tensor.sizes().vec(),
                        !tensor.is_cpu(), tensor.is_contiguous());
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
                                       std::span<c10::IValue> arguments) {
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

aten::Verdict Judge(const c10::FunctionSchema& schema,
                    std::span<c10::IValue> arguments, bool jit) {
  if (Py_IsInitialized() == 0) return {};
  const py::gil_scoped_acquire gil;
  py::dict described;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::Argument& argument = schema.arguments()[i];
    described[py::str(argument.name())] =
        Describe(arguments[i], *argument.real_type());
  }
  const py::object verdict = judge(schema.name(), schema.overload_name(),
                                   described, Promoted(schema, arguments), jit);
  for (const auto& [name, value] : py::dict(verdict.attr("instead"))) {
    const auto i = schema.argumentIndexWithName(name.cast<std::string>());
    arguments[i.value_or(0)] =
        THPDtype_Check(value.ptr())
            ? c10::IValue(value.cast<at::ScalarType>())
            : c10::IValue(value.cast<at::MemoryFormat>());
  }
  return {verdict.attr("is_silent").cast<bool>(),
          verdict.attr("is_sized").cast<bool>(),
          verdict.attr("saturates").cast<bool>(),
          verdict.attr("is_on_host").cast<bool>(),
          verdict.attr("narrows").cast<bool>()};
}

// A thread that Python has never seen may be one that the GIL's holder awaits.
bool MayTakeGil() {
  return Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr;
}

sim::Site Locate() {
  if (!MayTakeGil()) return sim::kNoSite;
  const py::gil_scoped_acquire gil;
  const py::error_scope pending_error;
  return locate().cast<sim::Site>();
}

uint64_t HashStack() {
  if (!MayTakeGil()) return 0;
  const py::gil_scoped_acquire gil;
  const py::error_scope pending_error;
  uint64_t hash = 0;
  auto frame = py::reinterpret_borrow<py::object>(
      reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const auto code = py::reinterpret_steal<py::object>(
        reinterpret_cast<PyObject*>(PyFrame_GetCode(raw)));
    hash = absl::HashOf(hash, code.ptr(), PyFrame_GetLineNumber(raw));
    frame = py::reinterpret_steal<py::object>(
        reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return hash;
}

void Deliver() {
  if (!MayTakeGil()) return;
  const py::gil_scoped_acquire gil;
  const py::error_scope pending_error;
  deliver();
}

// Notes fail no run, so losing one must not fail it either.
void CountUnrecorded(const Hazard& hazard, int change) {
  if (hazard.kind != Hazard::kPlaceholder &&
      hazard.kind != Hazard::kUpperBound && hazard.kind != Hazard::kStrayRead)
    tools::trace::CurrentTally().unrecorded_hazards += change;
}

void Notify(const Hazard& hazard) {
  CountUnrecorded(hazard, 1);
  sem_post(&news);
}

// Python ends a daemon thread by unwinding it where it takes the GIL. So this
// is a plain C function, with no destructor on the way.
PyObject* AwaitHazards(PyObject*, PyObject*) {
  PyThreadState* state = PyEval_SaveThread();
  sem_wait(&news);
  PyEval_RestoreThread(state);
  Py_RETURN_NONE;
}

}  // namespace

void BindFindings(py::module_& module) {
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

  py::class_<Use>(module, "Use")
      .def_readonly("op", &Use::op)
      .def_readonly("site", &Use::site)
      .def_readonly("device", &Use::device)
      .def_readonly("stream", &Use::stream)
      .def_readonly("writes", &Use::writes);
  py::class_<Hazard>(module, "Hazard")
      .def_property_readonly("kind",
                             [](const Hazard& hazard) {
                               constexpr const char* kNames[] = {
                                   "race",       "reuse",       "host",
                                   "value",      "choice",      "programs",
                                   "saturation", "placeholder", "bound",
                                   "tag",        "stray"};
                               return kNames[hazard.kind];
                             })
      .def_readonly("earlier", &Hazard::earlier)
      .def_readonly("later", &Hazard::later)
      .def_readonly("detail", &Hazard::detail);
  module.def("watch_hazards", [](py::function site, py::function on_news) {
    locate = site.release();
    deliver = on_news.release();
    sem_init(&news, 0, 0);
    tools::SetHooks({Locate, HashStack, Notify, Deliver});
  });
  module.def("take_hazards", tools::TakeHazards);
  module.def("note_recorded",
             [](const Hazard& hazard) { CountUnrecorded(hazard, -1); });
  static PyMethodDef await_hazards = {"await_hazards", AwaitHazards,
                                      METH_NOARGS, nullptr};
  module.attr("await_hazards") = py::reinterpret_steal<py::object>(
      PyCFunction_New(&await_hazards, nullptr));
}

}  // namespace cardless::python
