fmha_tests(sim BATCHED USES sim compile)
fmha_python_tests(sim)

# Timed by scripts/benchmark_simulator.py.
add_executable(sim_benchmark benchmark/main.cpp)
target_link_libraries(sim_benchmark PRIVATE fmha_sim fmha_compile fmha_families)
