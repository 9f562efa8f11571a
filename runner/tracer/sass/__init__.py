"""Machine code: cubins, their disassembly, operands and control flow."""
