# One build serves the fuzzers and the sanitized tests.
add_compile_options(
  -fsanitize=address,undefined,fuzzer-no-link -fno-omit-frame-pointer
  # These double the code, and ASan reports the access that follows any of their faults.
  -fno-sanitize=null,pointer-overflow,object-size,vptr,function
  # These make kernels many times slower. The readers, which gain from traced comparisons, get them back.
  -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=address,undefined)
