fmha_tests(check BATCHED USES check)
fmha_python_tests(check)

# Lets Python see the reference's fp64 answers, which no command prints.
add_executable(reference_tool tools/reference_tool.cpp)
target_link_libraries(reference_tool PRIVATE fmha_check)
