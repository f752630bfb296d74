#pragma once

// Edits of a TensorProto that leave it well formed. Its numbers must be in raw_data.

#include "dice.h"
#include "message.h"
#include "tenspeed/tensor.h"

namespace tenspeed::fuzz {

Shape shape_of(Field& tensor);
DType dtype_of(Field& tensor);
DType any_dtype(Dice& dice);

/// Whether a tensor of that shape is small enough to be written into a model.
bool is_small(const Shape& shape);

/// Cuts off or repeats the elements. Does nothing unless the shape is small.
void reshape(Field& tensor, const Shape& shape);
/// Keeps the values as far as it can.
void retype(Field& tensor, DType dtype);
void replace_integers(Field& tensor, int64_t from, int64_t to);

void change_elements(Field& tensor, Dice& dice);
void change_shape(Field& tensor, Dice& dice);
Field any_tensor(uint32_t number, Dice& dice);

}  // namespace tenspeed::fuzz
