#pragma once

#include <memory>
#include <string>

#include "core/embedded.hpp"

namespace fmha {

/// The folder package/, as the build embeds it.
const EmbeddedFiles& embedded_python();

/// A Python that can be loaded into this process.
struct PythonInstallation {
  std::string executable;  ///< it decides which packages are found
  std::string library;

  /// Asks $FMHA_PYTHON, or else `python3`, once. Throws EnvironmentError.
  static const PythonInstallation& find();
};

/// An object of the interpreter in this process. Only one thread may use these.
class PythonObject {
 public:
  /// The module fmha_bench._host. The first call starts the interpreter, after which the process must not fork.
  static PythonObject host();

  /// Calls a method with one string. Throws Refusal for fmha_bench.Unsupported, and Error for other exceptions.
  PythonObject call(const char* method, const std::string& argument = "") const;
  /// Of a string.
  std::string text() const;

 private:
  explicit PythonObject(void* owned);

  std::shared_ptr<void> object_;
};

}  // namespace fmha
