add_executable(benchmark benchmark.cpp)
target_link_libraries(benchmark PRIVATE ticktacktoe::ticktacktoe Threads::Threads)
# The rivals are partly inline, and must be optimized whatever the configuration is.
target_compile_options(benchmark PRIVATE -O2)
target_compile_definitions(benchmark PRIVATE NDEBUG)
