# Run as a script: writes OUTPUT, a source file with a hash of the files in INPUTS.
foreach(input ${INPUTS})
  file(MD5 ${input} hash)
  string(APPEND hashes ${hash})
endforeach()
string(MD5 id "${hashes}")
file(WRITE ${OUTPUT} "namespace tenspeed {\nconst char* build_id() { return \"${id}\"; }\n}\n")
