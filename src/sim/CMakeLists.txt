fmha_library(sim BATCHED USES prediction)
# Lane loops must vectorise, and the MMA kernel needs fused multiply-adds. No handler reads floating-point flags.
target_compile_options(fmha_sim PRIVATE -ffp-contract=fast -fno-trapping-math -fno-math-errno -Wno-psabi)
target_link_libraries(fmha_sim PRIVATE nlohmann_json::nlohmann_json)

# These have the same loops over tiles of their own.
file(GLOB unbatched CONFIGURE_DEPENDS isa/*_product.cpp)
set_source_files_properties(${unbatched} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
