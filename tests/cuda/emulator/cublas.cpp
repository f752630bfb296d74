// cuBLASLt's product, as its manual defines it.

#include <cublasLt.h>

#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <vector>

#include "emulator.h"

namespace {

using emulator::expect;

/// Every kind of descriptor.
struct Attributes {
  int64_t operator[](int name) const { return values.contains(name) ? values.at(name) : 0; }

  std::map<int, int64_t> values;
};

Attributes& attributes_of(void* handle) { return *static_cast<Attributes*>(handle); }

template <class Handle>
cublasStatus_t create(Handle* handle, std::map<int, int64_t> values = {}) {
  *handle = reinterpret_cast<Handle>(new Attributes{std::move(values)});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t destroy(void* handle) {
  delete &attributes_of(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* handle, int name, const void* value, size_t size, bool is_wide) {
  if (size != (is_wide ? 8 : 4)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&(attributes_of(handle).values[name] = 0), value, size);
  return CUBLAS_STATUS_SUCCESS;
}

struct Matrix {
  Matrix(const void* data, cublasLtMatrixLayout_t handle, int64_t operation = CUBLAS_OP_N)
      : elements(const_cast<void*>(data)) {
    const Attributes& layout = attributes_of(handle);
    type = static_cast<cudaDataType>(layout[CUBLASLT_MATRIX_LAYOUT_TYPE]);
    rows = layout[CUBLASLT_MATRIX_LAYOUT_ROWS];
    columns = layout[CUBLASLT_MATRIX_LAYOUT_COLS];
    column_step = layout[CUBLASLT_MATRIX_LAYOUT_LD];
    batches = layout[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT];
    batch_step = layout[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET];
    expect(column_step >= rows, "a leading dimension must cover the rows");
    expect(reinterpret_cast<uintptr_t>(data) % 16 == 0, "a matrix must be aligned as promised");
    expect(emulator::is_on_device(data, (at(batches - 1, rows - 1, columns - 1) + 1) * (type == CUDA_R_32F ? 4 : 2)),
           "a matrix must be on the device");
    if (operation == CUBLAS_OP_N) return;
    std::swap(rows, columns);
    std::swap(row_step, column_step);
  }

  int64_t at(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_step + row * row_step + column * column_step;
  }
  float read(int64_t batch, int64_t row, int64_t column) const {
    return emulator::read_element(elements, type, at(batch, row, column));
  }

  void* elements;
  cudaDataType type;
  int64_t rows, columns, batches;
  int64_t row_step = 1, column_step, batch_step;
};

float activate(int64_t epilogue, float x) {
  if ((epilogue & CUBLASLT_EPILOGUE_RELU) != 0) return x < 0 ? 0 : x;
  if ((epilogue & CUBLASLT_EPILOGUE_GELU) != 0)
    return x / 2 * (1 + std::tanh(0.7978846F * (x + 0.044715F * x * x * x)));
  return x;
}

/// The second algorithm needs it.
constexpr size_t kWorkspaceBytes = 4096;

}  // namespace

size_t cublasLtGetVersion() { return 130100; }
const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "an emulated error"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, {{0, emulator::current_device()}}); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  return create(layout, {{CUBLASLT_MATRIX_LAYOUT_TYPE, type},
                         {CUBLASLT_MATRIX_LAYOUT_ROWS, rows},
                         {CUBLASLT_MATRIX_LAYOUT_COLS, columns},
                         {CUBLASLT_MATRIX_LAYOUT_LD, pitch},
                         {CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1}});
}
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description, cublasComputeType_t /*compute*/,
                                        cudaDataType_t /*scale*/) {
  return create(description);
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) { return create(preference); }

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) { return destroy(layout); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) { return destroy(description); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) { return destroy(preference); }

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout, cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t size) {
  return set(layout, name, value, size, name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t description, cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t size) {
  return set(description, name, value, size, name == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name, const void* value,
                                                    size_t size) {
  return set(preference, name, value, size, name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t /*description*/,
                                              cublasLtMatrixLayout_t /*a*/, cublasLtMatrixLayout_t /*b*/,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t /*d*/,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* found) {
  const bool has_room =
      static_cast<size_t>(attributes_of(preference)[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES]) >= kWorkspaceBytes;
  *found = std::min(wanted, has_room ? 2 : 1);
  for (int i = 0; i < *found; ++i)
    results[i] = {.algo = {{static_cast<uint64_t>(i)}}, .workspaceSize = i * kWorkspaceBytes};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t a_layout, const void* b,
                              cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  const auto locked = emulator::lock();
  emulator::count("cuBLASLt calls");
  const Attributes& how = attributes_of(description);
  const Matrix x(a, a_layout, how[CUBLASLT_MATMUL_DESC_TRANSA]);
  const Matrix y(b, b_layout, how[CUBLASLT_MATMUL_DESC_TRANSB]);
  const Matrix addend(c, c_layout);
  const Matrix result(d, d_layout);
  expect(attributes_of(handle)[0] == emulator::current_device(), "a handle must be of the current device");
  expect(x.columns == y.rows && x.rows == result.rows && y.columns == result.columns, "the matrices do not fit");
  expect(algorithm->data[0] == 0 ||
             (workspace_bytes >= kWorkspaceBytes && reinterpret_cast<uintptr_t>(workspace) % 256 == 0 &&
              emulator::is_on_device(workspace, workspace_bytes)),
         "the workspace must be aligned and large enough");
  if (emulator::libraries_are_broken()) return CUBLAS_STATUS_SUCCESS;
  emulator::enqueue(
      stream, [=, epilogue = how[CUBLASLT_MATMUL_DESC_EPILOGUE], bias = how[CUBLASLT_MATMUL_DESC_BIAS_POINTER],
               scale = *static_cast<const float*>(alpha), addend_scale = *static_cast<const float*>(beta)] {
        if (workspace_bytes > 0) std::memset(workspace, 0xFF, workspace_bytes);
        for (int64_t batch = 0; batch < result.batches; ++batch) {
          const int64_t depth = x.columns;
          std::vector<float> left(depth);
          std::vector<float> right(depth * result.columns);
          for (int64_t i = 0; i < std::ssize(right); ++i) right[i] = y.read(batch, i % depth, i / depth);
          for (int64_t row = 0; row < result.rows; ++row) {
            for (int64_t k = 0; k < depth; ++k) left[k] = x.read(batch, row, k);
            for (int64_t column = 0; column < result.columns; ++column) {
              float sum = std::transform_reduce(left.begin(), left.end(), right.begin() + column * depth, 0.0F);
              sum = scale * sum + (addend_scale != 0 ? addend_scale * addend.read(batch, row, column) : 0);
              if ((epilogue & CUBLASLT_EPILOGUE_BIAS) != 0)
                sum += emulator::read_element(reinterpret_cast<const void*>(bias), result.type, row);
              emulator::write_element(d, result.type, result.at(batch, row, column), activate(epilogue, sum));
            }
          }
        }
      });
  return CUBLAS_STATUS_SUCCESS;
}
