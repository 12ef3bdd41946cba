#pragma once

#include <string>
#include <vector>

#include "candidates/registry/registry.hpp"
#include "run/options.hpp"
#include "sweep/session.hpp"
#include "sweep/tuning/table_choice.hpp"

namespace fmha {

/// The command line and the config, read and checked. Nothing here needs a device.
struct SweepRequest {
  std::vector<Product> products;
  Registry registry;  ///< with the products' plug-ins
  RunOptions run;
  SessionOptions session;
  std::string kernel_dir;  ///< where the registry's sources came from, if they are edited
  TableChoice tables;
  std::vector<std::string> filters;
  int64_t shard = 1;
  int64_t shards = 1;
};

/// The main job, from a request to a report. Its steps come in this order.
class Sweep {
 public:
  /// Looks at the machine, but runs nothing. Throws EnvironmentError if it lacks the device or a peer that was named.
  explicit Sweep(SweepRequest request);

  /// Plans the cases, and keeps those of this filter and shard. Throws InputError.
  void select();
  /// Keeps what an earlier run with this report file finished.
  void resume(const std::string& report_file);
  /// Compiles, checks and times. False if the user stopped it. The report file gets a journal, unless it is empty.
  bool run(const std::string& report_file);
  /// Gives the first failure of each kind the command of its smallest failing case.
  void shrink();

  /// Those that are still to run.
  const std::vector<CaseGroup>& groups() const { return groups_; }
  const Report& report() const { return report_; }

 private:
  SweepRequest request_;
  Session session_;
  Report report_;
  std::vector<CaseGroup> groups_;
  bool is_resumed_ = false;
};

}  // namespace fmha
