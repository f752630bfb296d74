#include "diagnose/explain/explain.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>

#include "core/format.h"
#include "diagnose/explain/findings.h"
#include "diagnose/explain/measure_peaks.h"
#include "formats/onnx.h"
#include "session/test_provider.h"

namespace tenspeed::diagnose {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using Role = TimedStep::Role;

constexpr const char* kCpu = "CPUExecutionProvider";

/// Explains a chain of operators on float32 [4,50], with a device that has Relu and Neg. Nodes are named after them.
Explanation explain_chain(const std::vector<std::string>& ops) {
  testing::register_test_provider("Device");
  const DeclaredType type{DeclaredType::Kind::Tensor, DType::Float32, {{{4}, {50}}}};
  Model model{.metadata = {.ir_version = 8, .opsets = {{"", 17}}},
              .inputs = {{"x", type}},
              .defaults = {nullptr},
              .outputs = {{"y", type}}};
  Edge* edge = model.graph->add_input("x", type_of(type));
  for (const std::string& op : ops) {
    Edge* const input = std::exchange(edge, model.graph->add_edge("after " + op));
    model.graph->add_node(op, {"", op, 17}, {&input, 1}, {&edge, 1});
  }
  model.graph->add_output(edge);
  const std::string path = format("{}explain-{}.onnx", ::testing::TempDir(), getpid());
  write_onnx(model, path);
  Subject subject(path, true, {.level = OptimizationLevel::Basic, .providers = {{"Device"}}});
  subject.set_inputs({}, {});
  Explanation explanation = explain(subject, {.seconds = 0});
  std::remove(path.c_str());
  return explanation;
}

auto finding(const std::string& kind, const std::string& text = "") {
  return AllOf(Field(&Finding::kind, kind), Field(&Finding::text, HasSubstr(text)));
}

TEST(ExplainProviders, CopiesAreNodesAndStepsAtTheBorders) {
  const Explanation explanation = explain_chain({"Relu", "Tanh", "Neg"});
  std::vector<std::string> steps;
  for (const TimedStep& step : explanation.steps) {
    steps.push_back(
        format("{} {}+{}", step.role == Role::Transfer ? step.kernel : step.op, step.held.host, step.held.device));
    EXPECT_EQ(explanation.after.nodes[step.node].kind == GraphView::Kind::Copy, step.role == Role::Transfer);
  }
  // Each tensor has 800 bytes.
  EXPECT_THAT(steps, ElementsAre("upload 0+800", "Relu 0+1600", "download 800+800", StartsWith("Tanh"),
                                 "upload 800+800", "Neg 0+1600", "download 800+800"));
  EXPECT_EQ(explanation.after.operator_count(), 3);
}

TEST(ExplainProviders, AFallbackComesWithItsShareAndItsReason) {
  Explanation explanation = explain_chain({"Relu", "Tanh", "Neg", "Exp"});
  for (TimedStep& step : explanation.steps)
    step.seconds = step.op == "Tanh" ? 30 : step.op == "Exp" ? 11 : step.op == "Relu" ? 39 : step.op == "Neg" ? 0 : 5;
  const std::vector<Finding> findings = findings_of(explanation, {});
  EXPECT_THAT(findings, Contains(finding("fallback",
                                         "41% of the time is in 2 nodes that fell back to the CPU, because Device says "
                                         "\"no kernel for Tanh\" and \"no kernel for Exp\".")));
  EXPECT_THAT(findings, Contains(finding("transfers", "20% of the time goes to copying 3.2 kB")));
  EXPECT_THAT(explain_chain({"Relu", "Neg"}).findings, Not(Contains(finding("fallback"))));
}

TEST(ExplainProviders, ADeviceIsMeasuredByRunningOnIt) {
  testing::register_test_provider("Device");
  const std::vector<Peaks> peaks = measure_peaks({{.provider = "Device", .flops = 1}},
                                                 {.providers = {{"Device"}, {kCpu}}}, {.providers = {{"Device"}}});
  ASSERT_THAT(peaks, ElementsAre(Field(&Peaks::provider, "Device")));
  EXPECT_GT(peaks[0].memory_bytes_per_second, 0);
  // It has no MatMul, and the CPU's must not be taken for its own.
  EXPECT_EQ(peaks[0].flops_per_second, 0);
}

/// One product, in a quiet second on a machine with 100 GFLOP/s and 10 GB/s.
Explanation product_of(double flops, double bytes) {
  return {.after = {{{.name = "product", .op = "MatMul"}}},
          .latency = 1,
          .fastest_latency = 1,
          .steps = {{.op = "MatMul",
                     .provider = kCpu,
                     .seconds = 1,
                     .flops = flops,
                     .bytes = bytes,
                     .weight_bytes = 0.9 * bytes}},
          .peaks = {{.provider = kCpu, .flops_per_second = 100e9, .memory_bytes_per_second = 10e9}}};
}

TEST(ExplainFindings, AProductIsHeldAgainstTheLowerRoof) {
  EXPECT_THAT(findings_of(product_of(80e9, 1e9), {}),
              ElementsAre(finding("matrix_work", "80 GFLOP/s, which is 80%"), finding("slowest")));
  EXPECT_THAT(findings_of(product_of(4e9, 8e9), {}),
              ElementsAre(finding("memory_bound", "7.2 GB a run, at 8 GB/s"), finding("matrix_work", "which is 80%"),
                          finding("slowest")));
  EXPECT_THAT(findings_of(product_of(10e9, 1e8), {}), Contains(finding("below_roof", "only 10%")));
}

TEST(ExplainFindings, TimeOutsideTheStepsIsBlamedOnlyOnAQuietMachine) {
  Explanation explanation = product_of(10e9, 1e8);
  explanation.latency = explanation.fastest_latency = 2;
  EXPECT_THAT(findings_of(explanation, {}), Contains(finding("overhead", "50% of a run")));
  explanation.processor_share = 0.5;
  EXPECT_THAT(findings_of(explanation, {}),
              ElementsAre(finding("noise", "50% of a core"), finding("matrix_work"), finding("slowest")));
}

}  // namespace
}  // namespace tenspeed::diagnose
