nanobind_add_module(_memory NOMINSIZE bindings.cpp caching_allocator.cpp copier.cpp pickle_check.cpp replay.cpp)
target_compile_options(_memory PRIVATE -Wall -Wextra)
install(TARGETS _memory LIBRARY DESTINATION runner)
