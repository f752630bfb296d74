# The npm package, in the folder `package`: two WebAssembly modules, and src/ as JavaScript with its types.

set(package ${PROJECT_BINARY_DIR}/package)

# Pages download the module, so what runs only while a model loads is as small as it can be.
tenspeed_web_layer(core -Os)
tenspeed_web_layer(graph -Oz)
tenspeed_web_layer(ops -Os <ops/registry.h>)
tenspeed_web_layer(formats -Oz <graph/model.h>)
tenspeed_web_layer(passes -Oz <passes/queries.h> <passes/rewrites.h>)
tenspeed_web_layer(runtime -Os <graph/graph.h>)
tenspeed_web_layer(cache -Oz)
tenspeed_web_layer(cpu -Os <runtime/kernel.h>)
tenspeed_web_layer(session -Oz <graph/model.h>)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
add_library(tenspeed_web OBJECT ${sources})
target_compile_options(tenspeed_web PRIVATE $<$<CONFIG:Release>:-Oz>)
target_link_libraries(tenspeed_web PUBLIC tenspeed_session PRIVATE deps::json)

function(tenspeed_web_module name)
  add_executable(tenspeed_${name})
  target_link_libraries(tenspeed_${name} PRIVATE tenspeed_web)
  set(overrides ${CMAKE_CURRENT_SOURCE_DIR}/native/overrides.js)
  set(workers ${CMAKE_CURRENT_SOURCE_DIR}/native/workers.js)
  set_target_properties(tenspeed_${name} PROPERTIES OUTPUT_NAME tenspeed-${name} SUFFIX .mjs
                                                    LINK_DEPENDS "${overrides};${workers}"
                                                    RUNTIME_OUTPUT_DIRECTORY ${package}/dist)
  # -O1 leaves out Binaryen: the module is small enough without it, and the kernels keep their order.
  target_link_options(
    tenspeed_${name} PRIVATE -O1 --no-entry --js-library=${overrides} --pre-js=${workers} -Wno-pthreads-mem-growth
    $<IF:$<BOOL:${TENSPEED_WEB_NAMES}>,--profiling-funcs,LINKER:--compress-relocations$<COMMA>--strip-all>
    -sMODULARIZE -sEXPORT_ES6 -sAUTO_NATIVE_LIBRARIES=0 -sFILESYSTEM=0
    -sEXPORTED_FUNCTIONS=_malloc,_free -sEXPORTED_RUNTIME_METHODS=PThread
    -sINCOMING_MODULE_JS_API=instantiateWasm,mainScriptUrlOrBlob,printErr,wasmMemory
    -sINITIAL_MEMORY=16MB -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=4MB -sDEFAULT_PTHREAD_STACK_SIZE=512KB
    # A worker cannot start while the thread that asks for it computes.
    "-sPTHREAD_POOL_SIZE=Module.threads-1")
endfunction()

option(TENSPEED_WEB_NAMES "Keep the names of functions, for profiles and stack traces" OFF)
tenspeed_web_module(fixed)

# An engine refuses a whole module for one instruction that it lacks, so fused multiply-adds need a module of their own.
# Its kernels take the place of those in the library.
tenspeed_web_module(relaxed)
tenspeed_kernels(tenspeed_relaxed relaxed -mrelaxed-simd -UTENSPEED_ISA -DTENSPEED_ISA=baseline)

configure_file(package.json.in ${package}/package.json @ONLY)
file(GLOB scripts CONFIGURE_DEPENDS src/*.ts)
add_custom_command(OUTPUT ${package}/dist/index.js DEPENDS ${scripts} tsconfig.json
                   COMMAND tsc --project ${CMAKE_CURRENT_SOURCE_DIR} --outDir ${package}/dist)
add_custom_command(OUTPUT ${package}/README.md DEPENDS ${PROJECT_SOURCE_DIR}/docs/web.md
                   COMMAND ${CMAKE_COMMAND} -E copy ${PROJECT_SOURCE_DIR}/docs/web.md ${package}/README.md)
add_custom_target(tenspeed_package DEPENDS ${package}/dist/index.js ${package}/README.md tenspeed_fixed tenspeed_relaxed)
