"""The built-in workloads. Each module or package here registers itself, as any plugin does."""
