#include "tenspeed/stage.h"

#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>
#include <thread>

#include "core/resident_memory.h"
#include "formats/scratch_folder.h"
#include "model_builder.h"
#include "stage/frame_input.h"
#include "stage/histogram.h"
#include "tenspeed/stage_c.h"

namespace {

std::atomic<int64_t> allocations = 0;

}  // namespace

// Every tensor's memory has a control block from here too, so this counts those as well.
void* operator new(size_t bytes) {
  ++allocations;
  void* block = std::malloc(bytes + 1);
  return block != nullptr ? block : throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes + 1); }
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace tenspeed::testing {
namespace {

/// y0 is a convolution's result, and y1 its mean by channel.
class StageTest : public ScratchFolder {
 protected:
  void SetUp() override {
    ScratchFolder::SetUp();
    Edge* features =
        model_.op("Relu", {model_.op("Conv", {model_.input({1, 3, 6, 6}), model_.constant({4, 3, 3, 3})})});
    model_.output(features);
    model_.output(model_.op("GlobalAveragePool", {features}));
    model_.open({.level = OptimizationLevel::DisableAll, .optimized_model_path = path("model.onnx")});
    write("stage.toml", "[inference]\nbackend = 'cpu'\nmodel = '" + path("model.onnx") +
                            "'\n[input_profile]\nmin = [1, 3, 4, 4]\nopt = [1, 3, 6, 6]\nmax = [2, 3, 9, 9]\n");
  }

  Stage open(StageCallbacks callbacks = {}) const { return Stage::from_path(path("stage.toml"), std::move(callbacks)); }

  static FramePacket frame_of(const Tensor& picture, uint64_t id = 0) {
    return {{.frame_id = id}, stage::view_of(picture, kOnHost)};
  }

  static void expect_outputs(const OutputPacket& packet, const std::vector<Value>& expected) {
    ASSERT_EQ(packet.outputs().size(), expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      const TensorView& view = packet.outputs()[i].tensor;
      EXPECT_EQ(view.bytes, expected[i].tensor().byte_size());
      EXPECT_LT(distance(Tensor::borrow(view.dtype, view.shape, view.data), expected[i]), 1e-5);
    }
  }

  ModelBuilder model_;
};

TEST_F(StageTest, AHundredThousandFramesAllocateNothingAndLeaveMemoryFlat) {
  int64_t spans = 0;
  Stage stage = open({.on_span = [&](const StageSpan& /*span*/) { ++spans; }});
  const Tensor pictures[] = {model_.random({1, 3, 6, 6}), model_.random({2, 3, 5, 9}), model_.random({1, 3, 4, 4})};
  OutputPacket held[4];
  const auto feed = [&](int first, int count) {
    for (int id = first; id < first + count; ++id) held[id % 4] = stage.process(frame_of(pictures[id % 3], id));
  };
  feed(0, 120);
  const int64_t bytes_before = resident_bytes();
  const int64_t allocations_before = allocations;
  feed(120, 100'000);
  EXPECT_EQ(allocations - allocations_before, 0);
  EXPECT_LT(resident_bytes() - bytes_before, 256 << 10);
  EXPECT_EQ(stage.telemetry().frames, 100'120);
  EXPECT_EQ(spans, 4 * 100'120);
  const Session plain = model_.open(plain_options());
  for (const OutputPacket& packet : held)
    expect_outputs(packet, plain.run({{"x0", pictures[packet.metadata().frame_id % 3]}}));
}

TEST_F(StageTest, TheCFaceAllocatesNothingEither) {
  TenspeedStage* stage = nullptr;
  ASSERT_EQ(tenspeed_stage_from_path(path("stage.toml").c_str(), nullptr, &stage), TENSPEED_OK);
  const Tensor picture = model_.random({1, 3, 6, 6});
  const TenspeedFramePacket frame{
      {}, {TENSPEED_FLOAT32, TENSPEED_ON_HOST, picture.shape().data(), 4, picture.raw(), picture.byte_size()}};
  int64_t before = 0;
  for (int id = 0; id < 100; ++id) {
    if (id == 1) before = allocations;
    TenspeedOutputPacket* packet = nullptr;
    ASSERT_EQ(tenspeed_stage_process(stage, &frame, &packet), TENSPEED_OK);
    tenspeed_packet_release(packet);
  }
  EXPECT_EQ(allocations - before, 0);
  tenspeed_stage_release(stage);
}

TEST_F(StageTest, PacketsOfManyShapesOutliveLaterFramesAndTheStage) {
  std::vector<Tensor> pictures;
  std::vector<OutputPacket> packets;
  {
    Stage stage = open();
    for (int id = 0; id < 300; ++id) {
      const Tensor picture = model_.random({model_.between(1, 2), 3, model_.between(4, 9), model_.between(4, 9)});
      OutputPacket packet = stage.process(frame_of(picture));
      if (model_.coin()) continue;
      pictures.push_back(picture);
      packets.push_back(std::move(packet));
    }
  }
  const Session plain = model_.open(plain_options());
  for (size_t i = 0; i < packets.size(); ++i) expect_outputs(packets[i], plain.run({{"x0", pictures[i]}}));
  EXPECT_EQ(packets[0].outputs()[1].name, "y1");
  EXPECT_EQ(&packets[0].output("y1"), &packets[0].outputs()[1].tensor);
  expect_error("there is no output 'z'; the outputs are 'y0', 'y1'", [&] { packets[0].output("z"); });
  expect_error("got an empty one", [] { OutputPacket().outputs(); });
}

TEST_F(StageTest, ThreadsShareAStageAndAListenerMayCallIt) {
  Stage* shared = nullptr;
  Stage stage = open({.on_span = [&](const StageSpan& /*span*/) { EXPECT_GT(shared->telemetry().frames, 0); }});
  shared = &stage;
  const Session plain = model_.open(plain_options());
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; ++thread) {
      threads.emplace_back([&, picture = model_.random({1, 3, 5 + thread, 6})] {
        const std::vector<Value> expected = plain.run({{"x0", picture}});
        for (int id = 0; id < 100; ++id) expect_outputs(stage.process(frame_of(picture)), expected);
      });
    }
  }
  EXPECT_EQ(stage.telemetry().frames, 400);
}

TEST(Histogram, PercentilesAreRightToOnePercent) {
  for (const double unit : {1e-8, 1e-5, 1.0}) {
    stage::Histogram histogram;
    for (int i = 1000; i > 0; --i) histogram.add(i * unit);
    const Percentiles found = histogram.percentiles();
    EXPECT_EQ(found.min, unit);
    EXPECT_EQ(found.max, 1000 * unit);
    EXPECT_NEAR(found.mean, 500.5 * unit, 1e-6 * unit);
    EXPECT_NEAR(found.p50, 500 * unit, 5 * unit);
    EXPECT_NEAR(found.p90, 900 * unit, 9 * unit);
    EXPECT_NEAR(found.p99, 990 * unit, 9.9 * unit);
  }
}

}  // namespace
}  // namespace tenspeed::testing
