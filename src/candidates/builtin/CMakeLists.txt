fmha_library(builtin BATCHED USES candidate)
# Each family has its own `plan` and `suitability`.
file(GLOB unbatched CONFIGURE_DEPENDS sm*.cpp)
set_source_files_properties(${unbatched} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
