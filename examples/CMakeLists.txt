# Builds the training example against an installed liboptrace:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/train
cmake_minimum_required(VERSION 3.13)
project(optrace_examples C)

find_package(optrace 0.2 REQUIRED)
find_package(ZLIB REQUIRED)

add_executable(train train.c fashion_mnist.c)
target_link_libraries(train PRIVATE optrace::optrace ZLIB::ZLIB m)
