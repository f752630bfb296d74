/* Uses every function of the C face, on the stage of staging.py. It prints the two scores of a picture of ones. */

#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <string.h>
#include <tenspeed/stage_c.h>

static void count_span(void* context, const TenspeedSpan* span) {
  assert(strncmp(span->name, "inference", 9) == 0 && span->metadata.frame_id == 7 && span->device_seconds < 0);
  ++*(int*)context;
}

static void expect(TenspeedStatus status, TenspeedStatus wanted, const char* text) {
  assert(status == wanted && strstr(tenspeed_stage_last_error(), text) != NULL);
}

static void refuse_bad_frames(TenspeedStage* stage, TenspeedFramePacket good) {
  TenspeedOutputPacket* packet;
  TenspeedFramePacket frame = good;
  frame.tensor.bytes -= 4;
  expect(tenspeed_stage_process(stage, &frame, &packet), TENSPEED_INVALID_ARGUMENT, "frame 7: input 'images' is");
  assert(packet == NULL);
  frame = good;
  frame.tensor.dtype = 99;
  expect(tenspeed_stage_process(stage, &frame, &packet), TENSPEED_INVALID_ARGUMENT, "got 99");
  frame.tensor.dtype = 0;
  assert(tenspeed_stage_process(stage, &frame, &packet) == TENSPEED_INVALID_ARGUMENT);
  frame = good;
  frame.tensor.shape = NULL;
  expect(tenspeed_stage_process(stage, &frame, &packet), TENSPEED_INVALID_ARGUMENT, "'shape', got null");
  expect(tenspeed_stage_process(NULL, &good, &packet), TENSPEED_INVALID_ARGUMENT, "'stage', got null");
}

int main(void) {
  int spans = 0;
  const TenspeedStageCallbacks callbacks = {count_span, NULL, &spans};
  TenspeedStage* stage;
  expect(tenspeed_stage_from_path("missing.toml", NULL, &stage), TENSPEED_NO_SUCH_FILE, "/missing.toml");
  assert(stage == NULL && tenspeed_stage_from_path("stage.toml", &callbacks, &stage) == TENSPEED_OK);

  TenspeedStageInfo info;
  assert(tenspeed_stage_info(stage, &info) == TENSPEED_OK);
  assert(strcmp(info.provider, "CPUExecutionProvider") == 0 && strcmp(info.input_name, "images") == 0);
  assert(info.output_count == 2 && strcmp(info.output_names[1], "score") == 0 && info.report[0] == '{');

  float ones[3 * 12 * 12];
  for (size_t i = 0; i < sizeof ones / sizeof *ones; ++i) ones[i] = 1;
  TenspeedFramePacket frame = {{7, -5, 2, 1920, 1080, ones}, info.input, NULL, 0};
  frame.tensor.data = ones;
  refuse_bad_frames(stage, frame);
  TenspeedOutputPacket* packet;
  assert(tenspeed_stage_process(stage, &frame, &packet) == TENSPEED_OK && spans == 4);

  TenspeedTelemetry telemetry;
  assert(tenspeed_stage_telemetry(stage, &telemetry) == TENSPEED_OK);
  assert(telemetry.frames == 1 && telemetry.failed_frames >= 1);
  assert(strcmp(telemetry.spans[2].name, "inference.run") == 0);
  assert(telemetry.spans[2].wall.p50 > 0 && telemetry.spans[2].device.p50 < 0);
  assert(tenspeed_stage_reset_telemetry(stage) == TENSPEED_OK);
  assert(tenspeed_stage_telemetry(stage, &telemetry) == TENSPEED_OK && telemetry.frames == 0);
  tenspeed_stage_release(stage);

  TenspeedPacketInfo about;
  TenspeedOutput score;
  assert(tenspeed_packet_wait(packet) == TENSPEED_OK && tenspeed_packet_info(packet, &about) == TENSPEED_OK);
  assert(about.metadata.timestamp_ns == -5 && about.metadata.height == 1080 && about.metadata.user_data == ones);
  assert(about.output_count == 2 && about.done_event == NULL);
  expect(tenspeed_packet_output(packet, 2, &score), TENSPEED_INVALID_ARGUMENT, "under 2, got 2");
  assert(tenspeed_packet_output(packet, 1, &score) == TENSPEED_OK && strcmp(score.name, "score") == 0);
  assert(score.tensor.dtype == TENSPEED_FLOAT32 && score.tensor.device == TENSPEED_ON_HOST);
  assert(score.tensor.rank == 4 && score.tensor.shape[1] == 2 && score.tensor.bytes == 8);
  printf("%.9g %.9g\n", ((const float*)score.tensor.data)[0], ((const float*)score.tensor.data)[1]);
  tenspeed_packet_release(packet);
  tenspeed_packet_release(NULL);
  tenspeed_stage_release(NULL);
  return 0;
}
