#pragma once

#include "graph/model.h"
#include "quantize/job.h"

namespace tenspeed::quantize {

/// Folds constants and shape arithmetic, and the padding and normalisation around each convolution, so that nothing is
/// rounded twice. The result has no operator that the source lacked.
void pre_process(Model& model, const Job& job);

}  // namespace tenspeed::quantize
