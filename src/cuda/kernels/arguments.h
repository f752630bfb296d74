#pragma once

// What the host hands to the kernels. NVRTC reads this file too, and has no standard headers.

namespace tenspeed::cuda {

using Offset = long long;

constexpr int kMostAxes = 8;
constexpr int kMostWindowAxes = 3;
constexpr int kWarp = 32;
/// Of a block, unless its kernel says otherwise.
constexpr int kThreads = 256;
/// The widest load.
constexpr int kVectorBytes = 16;

/// Divides a number below 2^31 with a multiplication and a shift.
struct Divisor {
  unsigned value = 1;
  unsigned factor = 1;
  unsigned shift = 0;
};

/// A box of elements, cut into chunks along its innermost axis, and where several operands keep each element.
template <int kOperands>
struct Walk {
  unsigned chunks = 0;
  int rank = 0;
  int width = 1;         ///< of a chunk
  int inner = 1;         ///< the elements on the innermost axis
  unsigned vectors = 0;  ///< a bit for each operand in which a whole chunk is one aligned vector
  /// The innermost axis is the first. Its size counts chunks.
  Divisor sizes[kMostAxes];
  Offset strides[kOperands][kMostAxes] = {};
};

/// Where a kernel leaves word of bad data, in memory that the host can read.
struct Fault {
  enum Kind : int { kNone, kIndex, kDivision, kLength, kThreshold };
  int kind;
  int site;
  Offset value;
  Offset limit;
};

struct FaultSink {
  Fault* fault = nullptr;
  int site = 0;
};

/// As `tenspeed::Activation::Kind`.
enum ActivationKind : int {
  kNoActivation,
  kRelu,
  kClip,
  kLeakyRelu,
  kSigmoid,
  kTanh,
  kHardSigmoid,
  kHardSwish,
  kSilu,
  kGelu,
  kGeluTanh
};

/// `activation(scale * sum + bias + residual_scale * residual)`, or with the residual after the activation.
struct Epilogue {
  int activation = kNoActivation;
  float alpha = 0;
  float beta = 0;
  int residual_last = 0;
  float scale = 1;
  float residual_scale = 1;
};

constexpr int kMostMapOperands = 12;

struct MapArguments {
  void* pointers[kMostMapOperands] = {};
  Walk<kMostMapOperands> walk;
  Offset numbers[2 * kMostAxes] = {};
  Epilogue epilogue;
  FaultSink sink;
};

/// What one position of a resampled axis reads. `source` is negative outside the input.
struct Tap {
  int source;
  float weight;
};

struct LineArguments {
  enum Operand : int { kOutput, kInput, kScale, kBias, kPosition, kOperands };
  void* pointers[kOperands] = {};
  Walk<kOperands> lines;
  Walk<kOperands> along;
  int team = 1;    ///< the threads that share a line; a power of two
  int across = 0;  ///< whether neighbouring threads take neighbouring lines
  float length = 0;
  float epsilon = 0;
};

struct WindowAxis {
  int input = 1;
  int stride = 1;
  int dilation = 1;
  int pad = 0;
  int pad_end = 0;
  Divisor output;
  Divisor kernel;
  Offset input_step = 0;
  Offset weight_step = 0;
};

struct WindowArguments {
  /// The last ones are the position on each spatial axis.
  enum Operand : int {
    kOutput,
    kInput,
    kWeights,
    kBias,
    kResidual,
    kPosition,
    kOperands = kPosition + kMostWindowAxes
  };
  void* pointers[kPosition] = {};
  Walk<kOperands> walk;
  WindowAxis axes[kMostWindowAxes];
  Epilogue epilogue;
  int counts_padding = 0;
};

/// MatMulNBits's weights: for each column, fields of a few bits in blocks that share a scale and a zero point.
struct BlockWeights {
  const void* scales = nullptr;
  const void* zeros = nullptr;
  int blocks = 0;  ///< of a column
  int block_shift = 0;
  int zeros_are_packed = 0;
};

struct ProductArguments {
  enum Operand : int { kC, kA, kB, kBias, kResidual, kOperands };
  void* pointers[kOperands] = {};
  Walk<kOperands> batch;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  Divisor column_tiles;
  Divisor row_tiles;
  Offset a_row = 0;  ///< in a convolution, from image to image
  Offset a_depth = 0;
  Offset b_column = 0;
  Offset b_depth = 0;
  Offset c_row = 0;
  Offset bias_column = 0;
  Offset residual_row = 0;
  Offset residual_column = 0;
  unsigned vectors = 0;  ///< a bit for each of c, bias and residual that has aligned vectors along its rows
  Epilogue epilogue;
  /// In a convolution, the depth counts these channels for each position in the window.
  Divisor channels;
  WindowAxis axes[kMostWindowAxes];
  BlockWeights block_weights;
};

struct AttentionArguments {
  enum Operand : int { kOutput, kQuery, kKey, kValue, kMask, kKeep, kLastPosition, kOperands };
  void* pointers[kOperands] = {};
  Walk<kOperands> heads;
  Divisor query_blocks;
  int queries = 0;
  int keys = 0;
  int depth = 0;
  int width = 0;        ///< of the values
  int most_length = 0;  ///< of a sample, where there are last positions
  /// For each operand, from query to query, or from key to key where it has no queries.
  Offset rows[kOperands] = {};
  Offset columns[kOperands] = {};
  float scale = 1;
  float fill = 0;
  float cap = 0;
  int invert_keep = 0;
  int nan_to_zero = 0;
  int hidden_to_zero = 0;
  int causal = 0;
  int window = 0;
};

/// Rotates GroupQueryAttention's new queries and keys, and puts its keys and values into the caches.
struct AppendArguments {
  /// For queries, keys and values.
  const void* sources[3] = {};
  Offset sample_steps[3] = {};
  Offset token_steps[3] = {};
  void* targets[3] = {};
  const int* last_positions = nullptr;
  const void* cos = nullptr;
  const void* sin = nullptr;
  const Offset* positions = nullptr;
  int positions_are_consecutive = 0;
  int table_rows = 0;
  int pairs = 0;  ///< that are rotated
  int interleaved = 0;
  int tokens = 0;
  int heads = 0;
  int shared_heads = 0;
  int depth = 0;
  int capacity = 0;
  int most_length = 0;
  FaultSink sink;
};

struct SuppressionArguments {
  const float* boxes = nullptr;
  const float* scores = nullptr;
  const Offset* most = nullptr;
  const float* overlap_threshold = nullptr;
  const float* score_threshold = nullptr;
  int* candidates = nullptr;  ///< for each class, room for every box
  int* kept = nullptr;        ///< the same
  int* counts = nullptr;
  Offset* output = nullptr;
  int classes = 0;
  int count = 0;
  int centred = 0;
  FaultSink sink;
};

constexpr int kNonZeroRun = 16;

struct NonZeroArguments {
  const void* input = nullptr;
  int* counts = nullptr;  ///< for each block
  Offset* output = nullptr;
  Offset size = 0;
  Offset total = 0;
  int rank = 0;
  Offset shape[kMostAxes] = {};
};

constexpr int kMostImmediateBytes = 128;

struct WriteArguments {
  unsigned char* target = nullptr;
  int size = 0;
  unsigned char bytes[kMostImmediateBytes] = {};
};

}  // namespace tenspeed::cuda
