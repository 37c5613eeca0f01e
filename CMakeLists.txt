# Lets add_subdirectory and FetchContent name the repository itself. The C library is in capi/.
cmake_minimum_required(VERSION 3.21)
project(ticktacktoe-repository LANGUAGES C)
add_subdirectory(capi)
