#include "quantize/tensor_store.h"

#include <algorithm>

#include "core/memory_limit.h"

namespace tenspeed::quantize {

size_t most_resident_bytes() { return std::min(size_t{1} << 30, memory_limit() / 4); }

ConstantPtr TensorStore::keep(Tensor tensor) {
  // Each piece is a mapping, and a process may have only some 65,000.
  constexpr size_t kLeastPieceBytes = size_t{128} << 10;
  const size_t bytes = tensor.byte_size();
  const bool has_room = bytes_in_memory_ + bytes <= most_resident_bytes() / 16;
  if (has_room || bytes < kLeastPieceBytes || tensor.dtype() == DType::String) {
    bytes_in_memory_ += bytes;
    return std::make_shared<const Constant>(std::move(tensor));
  }
  if (!file_) file_.emplace();
  const ScratchFile::Piece piece = file_->append({static_cast<const char*>(tensor.raw()), bytes});
  return std::make_shared<const Constant>(
      tensor.dtype(), tensor.shape(),
      Constant::Stored{piece.bytes.get(), piece.bytes, true, [piece] { piece.drop_pages(); }});
}

}  // namespace tenspeed::quantize
