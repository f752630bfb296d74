#pragma once

#include <initializer_list>
#include <span>
#include <vector>

#include "graph/operation.h"
#include "ops/schema.h"
#include "tenspeed/value.h"

namespace tenspeed {

/// Runs one operation with its plain kernel. An omitted input is null. An output may share an input's memory.
std::vector<Value> evaluate(const Operation& operation, std::span<const Value* const> inputs, size_t output_count);

/// The same for tensors and one output, so that one plain kernel can be written in terms of others.
Tensor evaluate(const Operation& operation, std::initializer_list<Tensor> inputs);

/// Runs the plain kernel on outputs that are allocated as the shape rule said.
void compute_into(const Schema& schema, const Operation& operation, std::span<const Value* const> inputs,
                  std::span<Value> outputs);

class Inference;

/// The same where the rule's findings are at hand. An operator that `reads_shape_only` needs no inputs.
void compute_into(const Schema& schema, const Inference& facts, std::span<const Value* const> inputs,
                  std::span<Value> outputs);

}  // namespace tenspeed
