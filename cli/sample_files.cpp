#include "sample_files.h"

#include <algorithm>
#include <filesystem>

#include "core/check.h"
#include "formats/npy.h"
#include "formats/npz.h"
#include "json_input.h"

namespace tenspeed::cli {
namespace {

using quantize::Sample;
using Arrays = std::map<std::string, Tensor>;

bool holds_arrays(std::string_view path) { return path.ends_with(".npy") || path.ends_with(".npz"); }

Arrays read_arrays(const Model& model, const std::string& path) {
  if (path.ends_with(".npz")) return read_npz(path);
  std::vector<std::string> required;
  for (size_t i = 0; i < model.inputs.size(); ++i) {
    if (!model.defaults[i]) required.push_back(model.inputs[i].name);
  }
  require(required.size() == 1, "{}: expected a .npz file with the arrays '{}', got a .npy file", path,
          join(required, "', '"));
  return {{required[0], read_npy(path)}};
}

/// An array that holds one input of many samples.
class Stack {
 public:
  Stack(const Port& input, const Tensor& array) : input_(input), array_(array), sample_shape_(array.shape()) {
    require(array.rank() > 0, "input '{}' must have an axis that counts the samples, got {}", input.name, array);
    const auto& declared = input.type.shape;
    int64_t batch = 1;
    if (declared && declared->size() + 1 == sample_shape_.size()) {
      sample_shape_ = Shape(array.shape().begin() + 1, array.shape().end());
    } else {
      if (declared && !declared->empty()) batch = std::max<int64_t>(declared->front().size.value_or(1), 1);
      sample_shape_[0] = batch;
    }
    count_ = array.shape()[0] / batch;
    require(array.shape()[0] % batch == 0, "sample {}: input '{}' must have a batch of {}, got {}", count_, input.name,
            batch, array.shape()[0] % batch);
  }

  int64_t count() const { return count_; }
  const std::string& name() const { return input_.name; }

  Feed feed(int64_t sample) const {
    const char* first = static_cast<const char*>(array_.raw()) + array_.byte_size() / count_ * sample;
    return {input_.name, Tensor::borrow(array_.dtype(), sample_shape_, first, array_.owner())};
  }

 private:
  const Port& input_;
  Tensor array_;
  Shape sample_shape_;
  int64_t count_ = 0;
};

std::vector<Sample> read_stacked(const Model& model, const std::string& path, quantize::TensorStore& store) {
  const Arrays arrays = read_arrays(model, path);
  try {
    std::vector<Stack> stacks;
    for (const auto& [name, array] : arrays) {
      const Stack& stack = stacks.emplace_back(quantize::find_input(model, name), array);
      require(stack.count() == stacks[0].count(), "expected as many samples of '{}' as of '{}', {}, got {}", name,
              stacks[0].name(), stacks[0].count(), stack.count());
    }
    std::vector<Sample> samples;
    for (int64_t i = 0; i < stacks[0].count(); ++i) {
      std::vector<Feed> feeds;
      for (const Stack& stack : stacks) feeds.push_back(stack.feed(i));
      samples.push_back(quantize::make_sample(model, format("sample {}", i), feeds, store));
    }
    return samples;
  } catch (const Error&) {
    rethrow_at(path);
  }
}

Sample read_one(const Model& model, const std::string& path, quantize::TensorStore& store) {
  std::vector<Feed> feeds;
  const Arrays arrays = holds_arrays(path) ? read_arrays(model, path) : Arrays();
  for (const auto& [name, array] : arrays) feeds.push_back({name, array});
  try {
    const auto find = [&](const std::string& name) -> const Port& { return quantize::find_input(model, name); };
    if (!holds_arrays(path)) feeds = read_json_feeds(path, find);
  } catch (const Error&) {
    rethrow_at(path);
  }
  return quantize::make_sample(model, path, feeds, store);
}

std::vector<Sample> read_folder(const Model& model, const std::string& folder, quantize::TensorStore& store) {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string path = entry.path();
    if (holds_arrays(path) || path.ends_with(".json")) paths.push_back(path);
  }
  std::ranges::sort(paths);
  std::vector<Sample> samples;
  for (const std::string& path : paths) samples.push_back(read_one(model, path, store));
  return samples;
}

}  // namespace

std::vector<Sample> read_samples(const Model& model, const std::string& path) {
  const bool is_folder = std::filesystem::is_directory(path);
  require(is_folder || holds_arrays(path), "{}: expected a .npy or .npz file, or a folder of samples", path);
  quantize::TensorStore store;
  std::vector<Sample> samples = is_folder ? read_folder(model, path, store) : read_stacked(model, path, store);
  require(!samples.empty(), "{}: expected samples{}, got none", path, is_folder ? " in .npy, .npz or .json files" : "");
  return samples;
}

}  // namespace tenspeed::cli
