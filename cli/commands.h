#pragma once

#include <string>

#include "arguments.h"

namespace tenspeed::cli {

/// What a command has to say. Nothing is printed until it has all succeeded, so stdout never holds half a document.
struct Answer {
  std::string json;
  std::string text = {};  ///< for people; where it is empty they get the JSON
  int status = 0;         ///< to exit with
};

Answer info(const Arguments& arguments);
Answer run(const Arguments& arguments);
Answer optimize(const Arguments& arguments);
Answer convert(const Arguments& arguments);
Answer quantize_model(const Arguments& arguments);
Answer bench(const Arguments& arguments);
Answer list_cache(const Arguments& arguments);
Answer clear_cache(const Arguments& arguments);

}  // namespace tenspeed::cli
