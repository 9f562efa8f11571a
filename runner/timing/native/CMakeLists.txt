nanobind_add_module(_loop NOMINSIZE bindings.cpp loop.cpp)
target_link_libraries(_loop PRIVATE Threads::Threads)
install(TARGETS _loop LIBRARY DESTINATION runner)
