"""From recorded events to instruction streams."""
