# Builds libticktacktoe: cargo makes an archive of src/, and CMake links and installs it.
cmake_minimum_required(VERSION 3.21)

file(STRINGS Cargo.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(ticktacktoe VERSION ${version} LANGUAGES C)

option(TICKTACKTOE_STATIC "Also give a static library, for programs of one module")
option(TICKTACKTOE_TESTS "Build the tests and the benchmark")
option(TICKTACKTOE_VMA_EXAMPLE "Build the example on Vulkan Memory Allocator")

if(WIN32 OR APPLE)
    message(FATAL_ERROR "libticktacktoe can be built only for Linux and other ELF systems")
endif()

include(GNUInstallDirs)
include(cmake/cargo.cmake)

# What Rust's standard library needs, apart from the C library and the compiler's own.
set(system_libraries pthread ${CMAKE_DL_LIBS} m)
set(headers
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
)

add_library(ticktacktoe SHARED ${archive})
add_library(ticktacktoe::ticktacktoe ALIAS ticktacktoe)
add_dependencies(ticktacktoe ticktacktoe_cargo)
target_include_directories(ticktacktoe INTERFACE ${headers})
target_link_libraries(ticktacktoe PRIVATE ${system_libraries})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map)
target_link_options(
    ticktacktoe
    PRIVATE
        # Link-time optimization leaves all calls in one object, so one name brings in the rest.
        LINKER:--undefined=ttt_tick
        LINKER:--version-script=${exports}
        LINKER:--gc-sections
        # Gates outlive the modules that use them, and their words name this copy's owner ids.
        LINKER:-z,nodelete
)
set_target_properties(
    ticktacktoe
    PROPERTIES
        LINKER_LANGUAGE C
        LINK_DEPENDS ${exports}
        VERSION ${PROJECT_VERSION}
        # Before 1.0, a minor version may break the interface.
        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
)

if(TICKTACKTOE_STATIC)
    add_library(ticktacktoe_static INTERFACE)
    add_library(ticktacktoe::static ALIAS ticktacktoe_static)
    add_dependencies(ticktacktoe_static ticktacktoe_cargo)
    set_target_properties(ticktacktoe_static PROPERTIES EXPORT_NAME static)
    target_include_directories(ticktacktoe_static INTERFACE ${headers})
    set(installed ${CMAKE_INSTALL_LIBDIR}/libticktacktoe.a)
    if(NOT IS_ABSOLUTE ${installed})
        set(installed $<INSTALL_PREFIX>/${installed})
    endif()
    target_link_libraries(
        ticktacktoe_static
        INTERFACE
            $<BUILD_INTERFACE:${archive}>
            $<INSTALL_INTERFACE:${installed}>
            ${system_libraries}
    )
endif()

include(cmake/install.cmake)

if(TICKTACKTOE_TESTS OR TICKTACKTOE_VMA_EXAMPLE)
    enable_language(CXX)
    enable_testing()
    find_package(Threads REQUIRED)
    set(CMAKE_C_STANDARD 11)
    set(CMAKE_CXX_STANDARD 17)
    set(CMAKE_CXX_EXTENSIONS OFF)
    add_compile_options(
        -Wall
        -Wextra
        -Wpedantic
        -Wconversion
        -Wshadow
    )
endif()
if(TICKTACKTOE_TESTS)
    add_subdirectory(tests)
    add_subdirectory(benches)
endif()
if(TICKTACKTOE_VMA_EXAMPLE)
    add_subdirectory(examples/vma)
endif()
