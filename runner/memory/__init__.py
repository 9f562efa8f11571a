"""Device memory: DeviceBuffer, allocators and allocation logs. `runner` names what is public."""
