#include "cache/entry.h"

#include <unordered_set>

#include "cache/model_archive.h"

namespace tenspeed::cache {
namespace {

// A small weight costs nothing to keep, and is what a shape rule might read.
constexpr size_t kMostBytesAlwaysKept = 4096;

struct StoredConstant {
  DType dtype = DType::Undefined;
  Shape shape;
  std::optional<uint64_t> offset;  ///< of its block
  std::optional<Tensor> strings;
};

void transfer(Archive& archive, StoredConstant& stored) {
  archive(stored.dtype, stored.shape, stored.offset, stored.strings);
}

struct StoredPacking {
  uint64_t constant = 0;
  std::string format;
  int64_t count = 0;
  uint64_t offset = 0;
};

void transfer(Archive& archive, StoredPacking& stored) {
  archive(stored.constant, stored.format, stored.count, stored.offset);
}

const char* block_at(const EntryFile& file, uint64_t offset, uint64_t size) {
  require(offset <= file.data.size() && size <= file.data.size() - offset, "it is damaged");
  return file.data.data() + offset;
}

ConstantPtr restore(const StoredConstant& stored, const EntryFile& file) {
  if (stored.strings) return std::make_shared<const Constant>(*stored.strings);
  const size_t size = element_count(stored.shape) * size_of(stored.dtype);
  const char* elements = stored.offset ? block_at(file, *stored.offset, size) : nullptr;
  return std::make_shared<const Constant>(Tensor::borrow(stored.dtype, stored.shape, elements, file.file));
}

}  // namespace

static void transfer(Archive& archive, Report::Pass& pass) { archive(pass.name, pass.rewrites); }

EntryDraft draft_of(const Entry& entry, const Label& label, const IsRead& is_read) {
  EntryDraft draft{label};
  ConstantNumbers numbers;
  Archive model;
  write_model(model, entry.model, numbers);

  // In the graph's order, which is the order that a run reads them in.
  std::vector<StoredPacking> packings;
  std::unordered_set<const Constant*> packed;
  for (const ConstantPtr& constant : numbers.constants()) {
    const auto end = entry.packings.end();
    for (auto next = entry.packings.lower_bound({constant, ""}); next != end && next->first.first == constant; ++next) {
      const auto& [floats, count] = next->second;
      const uint64_t offset = draft.blocks.add(floats.get(), count * sizeof(float));
      packings.push_back({numbers.number_of(constant), next->first.second, count, offset});
      packed.insert(constant.get());
    }
  }
  const uint64_t packed_bytes = draft.blocks.size();

  std::vector<StoredConstant> constants;
  for (const ConstantPtr& constant : numbers.constants()) {
    StoredConstant& stored = constants.emplace_back(StoredConstant{constant->dtype(), constant->shape()});
    if (stored.dtype == DType::String) {
      stored.strings = constant->tensor();
    } else if (!packed.contains(constant.get()) || constant->byte_size() <= kMostBytesAlwaysKept ||
               is_read(constant.get())) {
      stored.offset = draft.blocks.add(constant->bytes(), constant->byte_size());
    }
  }
  draft.index = encode(constants, packings, packed_bytes, entry.passes) + model.written();
  return draft;
}

Entry read_entry(const EntryFile& file) {
  Entry entry;
  Archive archive(file.index);
  std::vector<ConstantPtr> constants;
  for (const StoredConstant& stored : archive.read<std::vector<StoredConstant>>()) {
    constants.push_back(restore(stored, file));
  }
  for (const StoredPacking& stored : archive.read<std::vector<StoredPacking>>()) {
    const auto* floats = reinterpret_cast<const float*>(block_at(file, stored.offset, stored.count * sizeof(float)));
    entry.packings[{constants.at(stored.constant), stored.format}] = {{file.file, floats}, stored.count};
  }
  // Each run reads all the packed weights, but perhaps only a few rows of an embedding.
  file.file->load_pages(file.data.substr(0, archive.read<uint64_t>()));
  archive(entry.passes);
  entry.model = read_model(archive, constants);
  return entry;
}

}  // namespace tenspeed::cache
