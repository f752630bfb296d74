# Embeds the page, with dagre for its layout: the system's copy where it has one, else the same release.
find_file(TENSPEED_DAGRE dagre.js PATHS /usr/lib/python3/dist-packages/xstatic/pkg/dagre/data NO_DEFAULT_PATH
          NO_CMAKE_FIND_ROOT_PATH)
set(dagre ${TENSPEED_DAGRE})
if(NOT dagre)
  tenspeed_fetch(dagre dagrejs/dagre v0.6.4)
  set(dagre ${dagre_FOLDER}/dist/dagre.js)
endif()

file(GLOB parts CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page/*)
set(script ${CMAKE_CURRENT_LIST_DIR}/embed_page.cmake)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/page_text.cpp)
add_custom_command(OUTPUT ${generated} DEPENDS ${parts} ${dagre} ${script} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DDAGRE=${dagre} -DOUTPUT=${generated} -P ${script})
target_sources(tenspeed_diagnose PRIVATE ${generated})
