#include "diagnose/explain/page.h"

namespace tenspeed::diagnose {

std::string to_html(const Explanation& explanation) {
  std::string html(kPageStart);
  // The data lie in a script element, where only '<' means something, and in JSON that occurs only within strings.
  for (const char letter : to_json_with_graphs(explanation)) {
    if (letter == '<') {
      html += "\\u003c";
    } else {
      html += letter;
    }
  }
  return html.append(kPageEnd);
}

}  // namespace tenspeed::diagnose
