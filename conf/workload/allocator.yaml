# Which allocator should a program use? docs/allocator.md lists the scenarios and their options.
_name_: allocator
