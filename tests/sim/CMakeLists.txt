fmha_tests(sim BATCHED USES sim device)
fmha_python_tests(sim)

# Timed by scripts/benchmark_simulator.py.
add_executable(sim_benchmark benchmark/main.cpp)
target_link_libraries(sim_benchmark PRIVATE fmha_sim fmha_device fmha_builtin)
