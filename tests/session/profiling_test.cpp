#include <gmock/gmock.h>

#include "formats/scratch_folder.h"
#include "model_builder.h"

namespace tenspeed::testing {
namespace {

using Profiling = ScratchFolder;
using ::testing::HasSubstr;

TEST_F(Profiling, TheTraceAndTheCallbackSeeTheSameStep) {
  ModelBuilder model;
  model.output(model.op("MatMul", {model.input({3, 8}), model.constant({8, 5})}));
  const Session session = model.open({.enable_profiling = true, .profile_file_prefix = path("trace")});
  double flops = 0;
  RunOptions options;
  options.on_step = [&](const StepTime& step) { flops += step.flops; };
  session.run(model.feed(), {}, &options);
  EXPECT_EQ(flops, 2 * 3 * 8 * 5);

  const MappedFile trace(session.end_profiling());
  EXPECT_THAT(trace.bytes(), HasSubstr(R"("name":"MatMul0_kernel_time")"));
  EXPECT_THAT(trace.bytes(), HasSubstr(R"("flops":"240")"));
  EXPECT_EQ(session.end_profiling(), "");
}

}  // namespace
}  // namespace tenspeed::testing
