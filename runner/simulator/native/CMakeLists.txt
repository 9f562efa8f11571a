# One translation unit, so that the hot paths inline across files.
add_library(engine_core STATIC
    access_plans.cpp between_kernels.cpp coalescer.cpp copy_engine.cpp dispatcher.cpp footprint.cpp gpu.cpp issue.cpp
    l1_lines.cpp l2.cpp l2_atomics.cpp load_store.cpp repeated_loads.cpp residency.cpp sm.cpp stream.cpp
    synchronisation.cpp thread_pool.cpp windows.cpp)
set_target_properties(engine_core PROPERTIES
    POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
# Fused multiply-adds would round differently, and results must be the same on every host.
target_compile_options(engine_core PRIVATE -Wall -Wextra -ffp-contract=off)
# The hot paths are long chains of small functions, and their loops too short to vectorise. This gains 3%.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    target_compile_options(engine_core PRIVATE -fno-tree-vectorize
        --param=max-inline-insns-auto=200 --param=max-inline-insns-single=400
        --param=inline-unit-growth=200 --param=large-function-growth=400)
endif()
# Arrow needs these instructions too.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(engine_core PUBLIC -msse4.2 -mpopcnt)
endif()
target_link_libraries(engine_core PUBLIC Threads::Threads)

# Each policy is compiled alone, so that an edit to one rebuilds in seconds.
file(GLOB policies CONFIGURE_DEPENDS policies/*.cpp)
nanobind_add_module(_engine NOSTRIP NOMINSIZE bindings.cpp ${policies})
target_compile_options(_engine PRIVATE -ffp-contract=off)
target_link_libraries(_engine PRIVATE engine_core)
install(TARGETS _engine LIBRARY DESTINATION runner)
