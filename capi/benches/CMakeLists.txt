add_library(floor SHARED floor.c)
target_include_directories(floor PRIVATE ../include)
target_compile_options(floor PRIVATE -O2)

add_executable(benchmark benchmark.cpp)
target_link_libraries(benchmark PRIVATE floor ticktacktoe::ticktacktoe Threads::Threads)
# The rivals are partly inline, and must be optimized whatever the configuration is.
target_compile_options(benchmark PRIVATE -O2)
target_compile_definitions(benchmark PRIVATE NDEBUG)
