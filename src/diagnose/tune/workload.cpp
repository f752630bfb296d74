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

/// Joins the values under that key along the first axis, going round the rows until there are enough.
template <class Row, class Key>
Tensor stack(const std::vector<Row>& rows, const Key& key, int64_t count) {
  const Tensor& first = rows[0].at(key).tensor();
  Shape shape = first.shape();
  shape[0] *= count;
  Tensor whole(first.dtype(), shape);
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<char*>(whole.raw()) + i * first.byte_size(), rows[i % rows.size()].at(key).tensor().raw(),
                first.byte_size());
  }
  return whole;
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

Inputs Workload::batch_of(int64_t items) const {
  Inputs batch = timed_;
  if (items == 1) return batch;
  for (auto& [name, value] : batch) value = stack(rows_.inputs, name, items);
  return batch;
}

double Workload::error_of(const Session& session, int64_t items) const {
  std::vector<std::vector<Value>> outputs;
  for (const Inputs& sample : samples_.inputs) outputs.push_back(session.run(as_feeds(sample)));
  const double error = quantize::error_between(outputs, samples_.outputs);
  if (items == 1) return error;
  const std::vector<Value> together = session.run(as_feeds(batch_of(items)));
  std::vector<Value> apart;
  for (size_t i = 0; i < together.size(); ++i) apart.emplace_back(stack(rows_.outputs, i, items));
  return std::max(error, quantize::error_between({&together, 1}, {&apart, 1}));
}

}  // namespace tenspeed::diagnose::tuning
