find_package(Vulkan 1.2 REQUIRED)
find_path(VMA_INCLUDE_DIR vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)
find_program(GLSLANG glslangValidator REQUIRED)

add_custom_command(
    OUTPUT kernel.h
    COMMAND
        ${GLSLANG} --quiet --target-env vulkan1.2 --vn kernel_code -o kernel.h
        ${CMAKE_CURRENT_SOURCE_DIR}/kernel.comp
    DEPENDS kernel.comp
    VERBATIM
)
# VMA is one header, whose code a program compiles once.
file(GENERATE OUTPUT vma.cpp CONTENT "#define VMA_IMPLEMENTATION\n#include <vk_mem_alloc.h>\n")

add_executable(
    vma_defragment
    main.cpp
    defragment.cpp
    device.cpp
    heap.cpp
    launch.cpp
    stream.cpp
    ${CMAKE_CURRENT_BINARY_DIR}/kernel.h
    ${CMAKE_CURRENT_BINARY_DIR}/vma.cpp
)
# Vulkan's structures are filled by designated initializers, which leave the other fields zero.
target_compile_features(vma_defragment PRIVATE cxx_std_20)
target_compile_options(vma_defragment PRIVATE -Wno-missing-field-initializers)
target_include_directories(
    vma_defragment
    SYSTEM
    PRIVATE ${VMA_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR}
)
target_link_libraries(
    vma_defragment
    PRIVATE ticktacktoe::ticktacktoe Vulkan::Vulkan Threads::Threads
)

add_test(NAME vma_defragment COMMAND vma_defragment 2)
set_tests_properties(vma_defragment PROPERTIES TIMEOUT 600)
