# Run as a script: writes OUTPUT, a source file with page/page.html, in which @NAME@ stands for the file page/NAME.
cmake_minimum_required(VERSION 3.25)
set(folder ${CMAKE_CURRENT_LIST_DIR}/page)
file(GLOB parts RELATIVE ${folder} ${folder}/*)
foreach(part ${parts})
  file(READ ${folder}/${part} ${part})
endforeach()
# Not the minified file, which lacks the licence notices.
file(READ ${DAGRE} dagre.js)
set(data ")page\"sv;\nconst std::string_view kPageEnd = R\"page(")
string(CONFIGURE "${page.html}" page @ONLY)
file(WRITE ${OUTPUT} "#include \"diagnose/explain/page.h\"
namespace tenspeed::diagnose {
using namespace std::string_view_literals;
const std::string_view kPageStart = R\"page(${page})page\"sv;
}
")
