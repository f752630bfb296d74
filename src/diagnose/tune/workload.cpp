#include "diagnose/tune/workload.h"

#include <algorithm>
#include <cstring>

#include "quantize/output_error.h"

namespace tenspeed::diagnose::tuning {
namespace {

bool has_rows(const Value& value, int64_t rows) {
  return value.is_tensor() && value.dtype() != DType::String && value.tensor().size() > 0 &&
         value.tensor().rank() > 0 && value.tensor().shape()[0] == rows;
}

bool is_alike(const Value& a, const Value& b) {
  return a.is_tensor() && b.is_tensor() && a.tensor().shape() == b.tensor().shape();
}

bool is_alike(const Inputs& a, const Inputs& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) { return is_alike(x.second, y.second); });
}

/// The same elements backwards, which are as valid as they were.
Inputs mirrored(Inputs inputs) {
  for (auto& [name, value] : inputs) {
    const Tensor& source = value.tensor();
    Tensor mirror(source.dtype(), source.shape());
    const size_t width = size_of(source.dtype());
    const auto* from = static_cast<const char*>(source.raw()) + source.byte_size();
    for (size_t offset = 0; offset < source.byte_size(); offset += width)
      std::memcpy(static_cast<char*>(mirror.raw()) + offset, from -= width, width);
    value = mirror;
  }
  return inputs;
}

/// Joins that many rows along the first axis, from `first` on and round again if need be.
Inputs stack(const std::vector<Inputs>& rows, size_t first, int64_t count) {
  Inputs batch = rows[0];
  for (auto& [name, value] : batch) {
    const size_t bytes = value.tensor().byte_size();
    Shape shape = value.tensor().shape();
    shape[0] *= count;
    Tensor whole(value.dtype(), shape);
    for (int64_t i = 0; i < count; ++i) {
      const Tensor& row = rows[(first + i) % rows.size()].at(name).tensor();
      std::memcpy(static_cast<char*>(whole.raw()) + i * bytes, row.raw(), bytes);
    }
    value = whole;
  }
  return batch;
}

/// One of `count` equal parts along the first axis. None if there are no such parts.
Value part_of(const Value& batch, int64_t index, int64_t count) {
  if (!batch.is_tensor() || batch.tensor().rank() == 0 || batch.tensor().shape()[0] % count != 0) return {};
  const Tensor& whole = batch.tensor();
  Shape shape = whole.shape();
  shape[0] /= count;
  const char* start = static_cast<const char*>(whole.raw()) + whole.byte_size() / count * index;
  return Tensor::borrow(whole.dtype(), shape, start, whole.owner());
}

}  // namespace

void Workload::Cases::add(const Session& reference, Inputs given) {
  outputs.push_back(reference.run(as_feeds(given)));
  inputs.push_back(std::move(given));
}

Workload::Workload(const Session& reference, Inputs timed, std::vector<Inputs> samples) : timed_(std::move(timed)) {
  if (samples.empty()) samples = {timed_};
  for (Inputs& sample : samples) samples_.add(reference, std::move(sample));
  try {
    prepare_batches(reference);
  } catch (const Error&) {
    batch_size_.reset();
  }
}

void Workload::prepare_batches(const Session& reference) {
  const auto has_free_batch = [](const Port& port) {
    return port.type.kind == DeclaredType::Kind::Tensor &&
           (!port.type.shape || (!port.type.shape->empty() && !port.type.shape->front().size));
  };
  if (timed_.empty() || timed_.size() != reference.inputs().size()) return;
  if (!std::ranges::all_of(reference.inputs(), has_free_batch)) return;
  const Shape& shape = timed_.begin()->second.tensor().shape();
  const int64_t size = shape.empty() ? 0 : shape[0];
  if (!std::ranges::all_of(timed_, [&](const auto& input) { return has_rows(input.second, size); })) return;

  for (size_t i = 0; i < samples_.inputs.size(); ++i) {
    if (!is_alike(samples_.inputs[i], timed_)) continue;
    rows_.inputs.push_back(samples_.inputs[i]);
    rows_.outputs.push_back(samples_.outputs[i]);
  }
  if (rows_.inputs.empty()) rows_.add(reference, timed_);
  if (rows_.inputs.size() == 1) rows_.add(reference, mirrored(timed_));
  const auto stacks_on = [&](const Value& a, const Value& b) { return has_rows(a, size) && is_alike(a, b); };
  for (const std::vector<Value>& outputs : rows_.outputs) {
    if (!std::ranges::equal(outputs, rows_.outputs[0], stacks_on)) return;
  }
  batch_size_ = size;
}

Inputs Workload::batch_of(int64_t items) const { return items == 1 ? timed_ : stack(rows_.inputs, 0, items); }

double Workload::error_of(const Session& session, int64_t items) const {
  std::vector<std::vector<Value>> outputs;
  for (const Inputs& sample : samples_.inputs) outputs.push_back(session.run(as_feeds(sample)));
  const double error = quantize::error_between(outputs, samples_.outputs);
  if (items == 1) return error;

  outputs.assign(rows_.inputs.size(), {});
  for (size_t first = 0; first < outputs.size(); first += items) {
    const Inputs batch = stack(rows_.inputs, first, items);
    for (const Value& together : session.run(as_feeds(batch))) {
      for (int64_t i = 0; i < items && first + i < outputs.size(); ++i)
        outputs[first + i].push_back(part_of(together, i, items));
    }
  }
  return std::max(error, quantize::error_between(outputs, rows_.outputs));
}

}  // namespace tenspeed::diagnose::tuning
