#pragma once

#include "quantize/graph_editing.h"

namespace tenspeed::quantize {

/// Makes one integer operator of the node at the position, the DequantizeLinears before it and the QuantizeLinear after
/// it. Where there is no such operator they stay, and mean the same.
void write_operator_form(const Inserter& at);

}  // namespace tenspeed::quantize
