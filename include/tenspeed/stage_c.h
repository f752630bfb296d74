/* The stage of tenspeed/stage.h in plain C, for any language that can call C. It is part of libtenspeed.so. */

#ifndef TENSPEED_STAGE_C_H
#define TENSPEED_STAGE_C_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct TenspeedStage TenspeedStage;
typedef struct TenspeedOutputPacket TenspeedOutputPacket;

/* After any but TENSPEED_OK, tenspeed_stage_last_error has the message. */
typedef int32_t TenspeedStatus;
enum {
  TENSPEED_OK = 0,
  TENSPEED_INVALID_ARGUMENT = 1, /* a bad frame, setting or argument */
  TENSPEED_NO_SUCH_FILE = 2,
  TENSPEED_INVALID_MODEL = 3,
  TENSPEED_GPU_FAILED = 4,
  TENSPEED_FAILED = 5
};

/* Element types have ONNX's numbers. These are the usual ones. */
enum { TENSPEED_FLOAT32 = 1, TENSPEED_UINT8 = 2, TENSPEED_INT32 = 6, TENSPEED_INT64 = 7, TENSPEED_FLOAT16 = 10 };
enum { TENSPEED_ON_HOST = -1, TENSPEED_SPAN_COUNT = 4 };

/* The stage hands it on unchanged. */
typedef struct TenspeedFrameMetadata {
  uint64_t frame_id;
  int64_t timestamp_ns;
  uint32_t source_id;
  uint32_t width;
  uint32_t height;
  void* user_data;
} TenspeedFrameMetadata;

/* Dense and row-major. */
typedef struct TenspeedTensor {
  int32_t dtype;
  int32_t device; /* a GPU's number, or TENSPEED_ON_HOST */
  const int64_t* shape;
  size_t rank;
  const void* data;
  size_t bytes;
} TenspeedTensor;

typedef struct TenspeedFramePacket {
  TenspeedFrameMetadata metadata;
  TenspeedTensor tensor;   /* read in place; on a GPU, it must stay unchanged until the outputs are done */
  void* ready_event;       /* a cudaEvent_t, or null if the tensor is written already */
  int32_t outputs_on_host; /* unless 0, the call waits for the outputs and brings them over */
} TenspeedFramePacket;

typedef struct TenspeedOutput {
  const char* name;
  TenspeedTensor tensor;
} TenspeedOutput;

/* What the pointers of these two lead to lasts as long as the packet or the stage. */
typedef struct TenspeedPacketInfo {
  TenspeedFrameMetadata metadata;
  size_t output_count;
  void* done_event; /* a cudaEvent_t, or null where the stage runs on the CPU */
} TenspeedPacketInfo;

typedef struct TenspeedStageInfo {
  const char* provider;
  const char* report; /* the session's, as JSON */
  const char* input_name;
  TenspeedTensor input; /* as in the warm-up, on the stage's device, with null for its data */
  const char* const* output_names;
  size_t output_count;
} TenspeedStageInfo;

typedef struct TenspeedSpan {
  const char* name;
  TenspeedFrameMetadata metadata;
  int64_t start_ns; /* on CLOCK_MONOTONIC */
  double wall_seconds;
  double device_seconds; /* negative if no GPU works in this span */
} TenspeedSpan;

/* In seconds. */
typedef struct TenspeedPercentiles {
  double min, p50, p90, p99, max, mean;
} TenspeedPercentiles;

typedef struct TenspeedSpanSummary {
  const char* name;
  TenspeedPercentiles wall;
  TenspeedPercentiles device; /* all negative if no GPU works in this span */
} TenspeedSpanSummary;

typedef struct TenspeedTelemetry {
  int64_t frames;
  int64_t failed_frames;
  TenspeedSpanSummary spans[TENSPEED_SPAN_COUNT];
} TenspeedTelemetry;

/* Either function may be null. */
typedef struct TenspeedStageCallbacks {
  void (*on_span)(void* context, const TenspeedSpan* span);
  void (*on_progress)(void* context, int64_t done, int64_t total);
  void* context;
} TenspeedStageCallbacks;

/* Of the calling thread's latest failure. It lasts until that thread's next one. */
const char* tenspeed_stage_last_error(void);

/* `callbacks` may be null. After a failure, *stage is null. */
TenspeedStatus tenspeed_stage_from_path(const char* path, const TenspeedStageCallbacks* callbacks,
                                        TenspeedStage** stage);
/* Takes null too. Packets stay valid. */
void tenspeed_stage_release(TenspeedStage* stage);
TenspeedStatus tenspeed_stage_info(const TenspeedStage* stage, TenspeedStageInfo* info);

/* After a failure, *outputs is null, and the next frame runs. */
TenspeedStatus tenspeed_stage_process(TenspeedStage* stage, const TenspeedFramePacket* frame,
                                      TenspeedOutputPacket** outputs);

TenspeedStatus tenspeed_stage_telemetry(TenspeedStage* stage, TenspeedTelemetry* telemetry);
TenspeedStatus tenspeed_stage_reset_telemetry(TenspeedStage* stage);

TenspeedStatus tenspeed_packet_info(const TenspeedOutputPacket* packet, TenspeedPacketInfo* info);
/* In the model's order. */
TenspeedStatus tenspeed_packet_output(const TenspeedOutputPacket* packet, size_t index, TenspeedOutput* output);
/* Blocks the calling thread until the outputs are written. */
TenspeedStatus tenspeed_packet_wait(const TenspeedOutputPacket* packet);
/* Gives the outputs' memory back to the stage, from any thread. Takes null too. */
void tenspeed_packet_release(TenspeedOutputPacket* packet);

#ifdef __cplusplus
}
#endif

#endif
