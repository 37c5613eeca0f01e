# A user's project, which .ci/c-package builds outside the checkout with docs/cpp.md's program.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(SOURCE)
    add_subdirectory(${SOURCE} ticktacktoe)
elseif(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(ticktacktoe GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
    FetchContent_MakeAvailable(ticktacktoe)
else()
    find_package(ticktacktoe 0.1 REQUIRED)
endif()

set(CMAKE_CXX_STANDARD 17)
add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE ticktacktoe::${LIBRARY})
