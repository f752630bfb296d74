/* Tenspeed's header or, where THEIR_HEADER is defined, ONNX Runtime's. */

#pragma once

#ifdef THEIR_HEADER
#include <onnxruntime_c_api.h>
#else
#include <tenspeed/c_api.h>
#endif
