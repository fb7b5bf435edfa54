cmake_minimum_required(VERSION 3.16)
project(outside C)

find_package(fleetcore 999 CONFIG QUIET)
if(fleetcore_FOUND)
  message(FATAL_ERROR "fleetcore ${fleetcore_VERSION} passed for version 999")
endif()

# As the first release's manual has it.
find_package(fleetcore 0.1 CONFIG REQUIRED)

add_executable(app ../rollout.c)
include(manual.cmake)

add_executable(with_static ../rollout.c)
target_link_libraries(with_static PRIVATE fleetcore::static)
