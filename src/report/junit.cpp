#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "report/formats.hpp"
#include "report/wording.hpp"

namespace fmha {
namespace {

struct TestCase {
  std::string group;
  std::string name;
  double seconds = 0;
  std::string_view outcome;  ///< "failure", "error" or "skipped"; empty for a pass
  std::string_view type;
  std::string message;
  std::vector<std::string> details;
};

TestCase test_of(const Result& result) {
  TestCase test{result.kernel, result.id, result.timing ? result.timing->median_us / 1e6 : 0};
  if (result.status == Status::kPass) {
    if (!result.findings.empty()) test.details = explain(result);
    return test;
  }
  test.outcome = !is_failure(result.status) ? "skipped" : result.status == Status::kError ? "error" : "failure";
  test.type = name_of(result.status);
  test.message = result.reason;
  if (is_failure(result.status)) test.details = explain(result);
  return test;
}

TestCase test_of(const CaseChange& change, const Gate& gate) {
  TestCase test{"baseline", change.id};
  if (!gate.fails_on(change.change) && change.change != Change::kNoisy) return test;
  test.outcome = gate.fails_on(change.change) ? "failure" : "skipped";
  test.type = name_of(change.change);
  test.message = trim(fmt::format("{} {} {}", test.type, percent_change(change), change.note));
  return test;
}

std::string element_of(const TestCase& test) {
  const std::string start = fmt::format(R"(    <testcase classname="{}" name="{}" time="{:.9f}")",
                                        escape_markup(test.group), escape_markup(test.name), test.seconds);
  if (test.outcome.empty() && test.details.empty()) return start + "/>\n";
  std::string details;
  for (const std::string& line : test.details) details += escape_markup(line) + '\n';
  if (test.outcome.empty())
    return fmt::format("{}>\n      <system-out>{}</system-out>\n    </testcase>\n", start, details);
  const std::string type = test.outcome == "skipped" ? "" : fmt::format(R"( type="{}")", test.type);
  return fmt::format("{0}>\n      <{1}{2} message=\"{3}\">{4}</{1}>\n    </testcase>\n", start, test.outcome, type,
                     escape_markup(test.message), details);
}

std::string suite_of(std::string_view name, const std::vector<TestCase>& tests) {
  const auto count = [&](std::string_view outcome) { return std::ranges::count(tests, outcome, &TestCase::outcome); };
  std::string out = fmt::format("  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\">\n",
                                name, tests.size(), count("failure"), count("error"), count("skipped"));
  for (const TestCase& test : tests) out += element_of(test);
  return out + "  </testsuite>\n";
}

}  // namespace

std::string write_junit(const Report& report, const std::optional<Gate>& gate) {
  std::vector<TestCase> tests;
  for (const Result& result : report.results) tests.push_back(test_of(result));
  if (!report.is_complete())
    tests.push_back({.group = "fmha-bench",
                     .name = "complete",
                     .outcome = "error",
                     .type = "incomplete",
                     .message = totals_of(report)});
  std::string suites = suite_of("fmha-bench", tests);
  if (gate) {
    tests.clear();
    for (const CaseChange& change : gate->cases) tests.push_back(test_of(change, *gate));
    suites += suite_of("fmha-bench compare", tests);
  }
  return fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{}</testsuites>\n", suites);
}

}  // namespace fmha
