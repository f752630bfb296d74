// cuBLASLt's matrices are column-major, so it is asked for the transpose of the product: b' @ a'.

#include "cuda/products/cublas.h"

#include <cublasLt.h>

#include <map>

#include "core/check.h"

#define CUBLAS(function) TENSPEED_FIND(Library::CublasLt, function)
#define CALL_CUBLAS(function, ...) expect_success(CUBLAS(function)(__VA_ARGS__), #function)

namespace tenspeed::cuda {
namespace {

void expect_success(cublasStatus_t status, const char* call) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail(ErrorCode::EPFail, "{} failed: {}", call, CUBLAS(cublasLtGetStatusString)(status));
}

cublasLtHandle_t handle_for(const Gpu& gpu) {
  static std::mutex mutex;
  static auto& handles = *new std::map<int, cublasLtHandle_t>();
  const std::lock_guard lock(mutex);
  cublasLtHandle_t& handle = handles[gpu.number];
  if (handle == nullptr) CALL_CUBLAS(cublasLtCreate, &handle);
  return handle;
}

struct Matrix {
  bool is_transposed;
  int64_t rows;
  int64_t columns;
  int64_t pitch;
  int64_t batch_step;
};

/// As it lies in memory. Without `is_transposed`, it reads as the array's transpose.
std::optional<Matrix> matrix_of(const Array& array, int64_t batches) {
  const size_t row = array.rank() - 2;
  const int64_t rows = array.shape[row];
  const int64_t columns = array.shape.back();
  const std::optional<Strides> merged = reshape_strides(array.shape, array.strides, {batches, rows, columns});
  if (!merged || array.alignment < kVectorBytes || (*merged)[0] < 0) return std::nullopt;
  const int64_t step = batches > 1 ? (*merged)[0] : 0;
  const int64_t row_pitch = rows > 1 ? array.strides[row] : columns;
  const int64_t column_pitch = columns > 1 ? array.strides.back() : 1;
  if (column_pitch == 1 && row_pitch >= columns) return Matrix{false, columns, rows, row_pitch, step};
  if ((row_pitch == 1 || rows == 1) && column_pitch >= rows) return Matrix{true, rows, columns, column_pitch, step};
  return std::nullopt;
}

using MatrixLayout = std::shared_ptr<cublasLtMatrixLayoutOpaque_t>;
using Description = std::shared_ptr<cublasLtMatmulDescOpaque_t>;

MatrixLayout layout_of(const Matrix& matrix, cudaDataType type, int32_t batches) {
  cublasLtMatrixLayout_t handle = nullptr;
  CALL_CUBLAS(cublasLtMatrixLayoutCreate, &handle, type, matrix.rows, matrix.columns, matrix.pitch);
  MatrixLayout layout(handle, CUBLAS(cublasLtMatrixLayoutDestroy));
  CALL_CUBLAS(cublasLtMatrixLayoutSetAttribute, handle, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches, sizeof batches);
  CALL_CUBLAS(cublasLtMatrixLayoutSetAttribute, handle, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &matrix.batch_step,
              sizeof matrix.batch_step);
  return layout;
}

template <class T>
void set(const Description& description, cublasLtMatmulDescAttributes_t attribute, const T& value) {
  CALL_CUBLAS(cublasLtMatmulDescSetAttribute, description.get(), attribute, &value, sizeof(T));
}

std::vector<cublasLtMatmulHeuristicResult_t> suggestions(const CudaDevice& device, const Description& description,
                                                         const std::array<MatrixLayout, 4>& layouts, size_t count) {
  cublasLtMatmulPreference_t preference = nullptr;
  CALL_CUBLAS(cublasLtMatmulPreferenceCreate, &preference);
  const std::shared_ptr<cublasLtMatmulPreferenceOpaque_t> owner(preference, CUBLAS(cublasLtMatmulPreferenceDestroy));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    CALL_CUBLAS(cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value, sizeof value);
  };
  // No algorithm of its gains from more.
  constexpr uint64_t kMostWorkspace = uint64_t{32} << 20;
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
         std::min<uint64_t>(device.options().workspace_limit, kMostWorkspace));
  // Partial sums stay float32.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto operand : {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                             CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    prefer(operand, uint32_t{kVectorBytes});
  }
  std::vector<cublasLtMatmulHeuristicResult_t> results(count);
  int found = 0;
  const cublasStatus_t status = CUBLAS(cublasLtMatmulAlgoGetHeuristic)(
      handle_for(device.gpu()), description.get(), layouts[0].get(), layouts[1].get(), layouts[2].get(),
      layouts[3].get(), preference, static_cast<int>(count), results.data(), &found);
  results.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
  return results;
}

/// The part of the epilogue that the library does, and the part that is left.
struct Split {
  explicit Split(const Product& product) : rest(product) {
    const Epilogue& epilogue = product.epilogue;
    const bool is_activated = epilogue.activation != kNoActivation;
    const bool residual_waits = epilogue.residual_last != 0 && is_activated;
    rest.epilogue.scale = 1;
    if (product.bias.has_vectors(product.c.rank() - 1)) std::swap(bias, rest.bias);
    if (product.residual.present() && !residual_waits && product.residual.strides.back() == 1 &&
        product.residual.has_vectors(product.c.rank() - 1) && matrix_of(product.residual, product.batches())) {
      std::swap(residual, rest.residual);
    }
    const bool is_sum_whole = !rest.bias.present() && (!rest.residual.present() || residual_waits);
    // Its GELU is the one with tanh.
    if (is_sum_whole && (epilogue.activation == kRelu || epilogue.activation == kGeluTanh))
      std::swap(activation, rest.epilogue.activation);
  }

  cublasLtEpilogue_t kind() const {
    if (activation == kRelu) return bias.present() ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
    if (activation == kGeluTanh) return bias.present() ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
    return bias.present() ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  }

  bool leaves_work() const {
    return rest.bias.present() || rest.residual.present() || rest.epilogue.activation != kNoActivation;
  }

  Array bias;
  Array residual;
  int activation = kNoActivation;
  Product rest;
};

}  // namespace

std::vector<Candidate> cublas_candidates(CudaDevice& device, const Product& product, const Search& search) {
  const DType dtype = product.a.dtype;
  if (product.convolution || product.depth() == 0 || (dtype == DType::BFloat16 && !may_use_tensor_cores(device, dtype)))
    return {};
  const int32_t batches = to_int(product.batches());
  const Split split(product);
  const Array& addend = split.residual.present() ? split.residual : product.c;
  const std::array matrices{matrix_of(product.b, batches), matrix_of(product.a, batches), matrix_of(addend, batches),
                            matrix_of(product.c, batches)};
  if (!matrices[0] || !matrices[1] || !matrices[2] || !matrices[3]) return {};

  const Current current(device.gpu());
  const cudaDataType type = dtype == DType::Float32 ? CUDA_R_32F : dtype == DType::Float16 ? CUDA_R_16F : CUDA_R_16BF;
  std::array<MatrixLayout, 4> layouts;
  for (size_t i = 0; i < layouts.size(); ++i) layouts[i] = layout_of(*matrices[i], type, batches);
  const bool uses_tf32 = dtype == DType::Float32 && may_use_tensor_cores(device, dtype);
  cublasLtMatmulDesc_t handle = nullptr;
  CALL_CUBLAS(cublasLtMatmulDescCreate, &handle, uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
              CUDA_R_32F);
  const Description description(handle, CUBLAS(cublasLtMatmulDescDestroy));
  set(description, CUBLASLT_MATMUL_DESC_TRANSA, matrices[0]->is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(description, CUBLASLT_MATMUL_DESC_TRANSB, matrices[1]->is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(description, CUBLASLT_MATMUL_DESC_EPILOGUE, split.kind());
  // The heuristics look only at how this is aligned.
  if (split.bias.present()) set(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uintptr_t{kVectorBytes});

  const auto found = suggestions(device, description, layouts, search.first + search.count);
  const float beta = split.residual.present() ? product.epilogue.residual_scale : 0;
  std::vector<Candidate> candidates;
  for (int i = search.first; i < std::ssize(found); ++i) {
    if (found[i].state != CUBLAS_STATUS_SUCCESS) continue;
    const auto run = [description, layouts, beta, alpha = product.epilogue.scale, library = handle_for(device.gpu()),
                      result = found[i], a = product.a.place, b = product.b.place, c = product.c.place,
                      bias = split.bias.place, added = addend.place](const Frame& frame) {
      const CudaStream& stream = CudaStream::of(frame);
      const Current running(stream.gpu());
      if (const void* pointer = bias.in(frame)) set(description, CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer);
      CALL_CUBLAS(cublasLtMatmul, library, description.get(), &alpha, b.in(frame), layouts[0].get(), a.in(frame),
                  layouts[1].get(), &beta, added.in(frame), layouts[2].get(), c.in(frame), layouts[3].get(),
                  &result.algo, aligned_workspace(frame), result.workspaceSize, stream.for_library());
    };
    Launch launch{run, with_room_to_align(found[i].workspaceSize), !product.moves()};
    if (split.leaves_work()) launch = in_sequence({launch, epilogue_launch(device, split.rest)});
    candidates.push_back({i, std::move(launch)});
  }
  return candidates;
}

}  // namespace tenspeed::cuda
