#include "core/parse_real.h"

#include <cctype>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <string>

namespace tenspeed {

std::from_chars_result parse_real(const char* first, const char* last, double& number) {
#ifdef __EMSCRIPTEN__
  // Its strtod heeds no locale, but takes more: spaces, a plus sign and hexadecimal.
  std::string text(first, last);
  text.resize(std::min(text.size(), text.find_first_of("xX")));
  if (text.starts_with('+') || std::isspace(static_cast<unsigned char>(text[0])) != 0) text.clear();
  char* stop = nullptr;
  errno = 0;
  const double parsed = std::strtod(text.c_str(), &stop);
  const char* end = first + (stop - text.c_str());
  if (end == first) return {first, std::errc::invalid_argument};
  if (errno == ERANGE && (parsed == 0 || std::isinf(parsed))) return {end, std::errc::result_out_of_range};
  number = parsed;
  return {end, std::errc()};
#else
  return std::from_chars(first, last, number);
#endif
}

}  // namespace tenspeed
