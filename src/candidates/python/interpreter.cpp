#include "candidates/python/interpreter.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "candidates/plugin/loading.hpp"
#include "candidates/prepared.hpp"
#include "core/error.hpp"
#include "core/process.hpp"
#include "core/text.hpp"
#include "gpu/gpu.hpp"

namespace fmha {

namespace {

std::vector<std::string> lines_printed_by(const std::string& python, const std::string& script) {
  try {
    return split(trim(output_of({python, "-Ic", script})), '\n');
  } catch (const SpawnError& error) {
    throw EnvironmentError("a Python kernel needs Python, and {} did not start ({}): set FMHA_PYTHON to one",
                           shell_quote(python), error.what());
  }
}

PythonInstallation locate() {
  const char* chosen = std::getenv("FMHA_PYTHON");
  const std::string python = chosen != nullptr && *chosen != '\0' ? chosen : "python3";
  const std::vector<std::string> lines = lines_printed_by(python, embedded_python().at("locate.py"));
  if (lines.size() != 2)
    throw EnvironmentError("{} is not Python 3.10 or later: set FMHA_PYTHON to one that is", shell_quote(python));
  if (!lines[1].starts_with('/'))
    throw EnvironmentError(
        "{} has no shared library ({}), which is how it is loaded into a worker: install it (on Debian and Ubuntu, "
        "the package libpython3-dev), or set FMHA_PYTHON to another Python",
        lines[0], lines[1]);
  return {lines[0], lines[1]};
}

/// The few functions needed, so that the build needs no Python headers and any version will do.
struct Interpreter {
  // Extension modules expect to find its symbols.
  SharedLibrary library = load_library(PythonInstallation::find().library, RTLD_GLOBAL);
#define FMHA_PYTHON_FUNCTION(name, ...) std::add_pointer_t<__VA_ARGS__> name = library.function<__VA_ARGS__>(#name)
  FMHA_PYTHON_FUNCTION(Py_DecodeLocale, wchar_t*(const char*, size_t*));
  FMHA_PYTHON_FUNCTION(Py_SetProgramName, void(const wchar_t*));
  FMHA_PYTHON_FUNCTION(Py_InitializeEx, void(int));
  FMHA_PYTHON_FUNCTION(Py_FinalizeEx, int());
  FMHA_PYTHON_FUNCTION(Py_IncRef, void(void*));
  FMHA_PYTHON_FUNCTION(Py_DecRef, void(void*));
  FMHA_PYTHON_FUNCTION(PyErr_Print, void());
  FMHA_PYTHON_FUNCTION(PyRun_SimpleString, int(const char*));
  FMHA_PYTHON_FUNCTION(PyImport_ImportModule, void*(const char*));
  FMHA_PYTHON_FUNCTION(PyObject_CallMethod, void*(void*, const char*, const char*, ...));
  FMHA_PYTHON_FUNCTION(PyTuple_GetItem, void*(void*, ssize_t));
  FMHA_PYTHON_FUNCTION(PyUnicode_AsUTF8, const char*(void*));
#undef FMHA_PYTHON_FUNCTION
  void* host = nullptr;

  Interpreter() {
    Py_SetProgramName(Py_DecodeLocale(PythonInstallation::find().executable.c_str(), nullptr));
    Py_InitializeEx(/*install signal handlers*/ 0);
    PyRun_SimpleString(embedded_python().at("importer.py").c_str());
    void* const main = checked(PyImport_ImportModule("__main__"));
    for (const auto& [path, text] : embedded_python())
      Py_DecRef(checked(PyObject_CallMethod(main, "add_module", "ss", path.c_str(), text.c_str())));
    host = checked(PyImport_ImportModule("fmha_bench._host"));
  }
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;
  ~Interpreter() { Py_FinalizeEx(); }

  template <class T>
  T* checked(T* result) const {
    if (result != nullptr) return result;
    PyErr_Print();
    throw EnvironmentError("Python failed outside the kernel; see its message above");
  }
};

const Interpreter& interpreter() {
  // Python must end before the static objects of its extension modules do, and those of a thread go first.
  thread_local const Interpreter started;
  return started;
}

}  // namespace

const PythonInstallation& PythonInstallation::find() {
  static const PythonInstallation found = locate();
  return found;
}

PythonObject::PythonObject(void* owned) : object_(owned, interpreter().Py_DecRef) {}

PythonObject PythonObject::host() {
  interpreter().Py_IncRef(interpreter().host);
  return PythonObject(interpreter().host);
}

PythonObject PythonObject::call(const char* method, const std::string& argument) const {
  const Interpreter& api = interpreter();
  const PythonObject reply(
      api.checked(api.PyObject_CallMethod(api.host, "invoke", "Osy", object_.get(), method, argument.c_str())));
  const auto item = [&](ssize_t index) {
    void* const borrowed = api.checked(api.PyTuple_GetItem(reply.object_.get(), index));
    api.Py_IncRef(borrowed);
    return PythonObject(borrowed);
  };
  const std::string outcome = item(0).text();
  if (outcome == "returned") return item(1);
  if (outcome == "unsupported") throw Refusal("{}", item(1).text());
  if (outcome == "fault") throw GpuFault("{}", item(1).text());
  throw Error("{}", item(1).text());
}

std::string PythonObject::text() const { return interpreter().checked(interpreter().PyUnicode_AsUTF8(object_.get())); }

}  // namespace fmha
