cmake_minimum_required(VERSION 3.13)
project(consumer C)

find_package(optrace 99 QUIET)
if(optrace_FOUND)
  message(FATAL_ERROR "a version that is yet to come was found")
endif()
find_package(optrace 0.1 REQUIRED)
find_package(optrace REQUIRED) # as a subproject would

add_executable(with-cmake consumer.c)
target_link_libraries(with-cmake PRIVATE optrace::optrace)

if(TARGET optrace::static)
  add_executable(with-cmake-static consumer.c)
  target_link_libraries(with-cmake-static PRIVATE optrace::static)
endif()

find_package(optrace QUIET COMPONENTS mpi)
if(TARGET optrace::mpi)
  add_executable(mpi-with-cmake mpi_consumer.c)
  target_link_libraries(mpi-with-cmake PRIVATE optrace::mpi)
endif()

if(TARGET optrace::fortran)
  enable_language(Fortran)
  add_executable(with-cmake-fortran consumer.f90)
  target_link_libraries(with-cmake-fortran PRIVATE optrace::fortran)
endif()
