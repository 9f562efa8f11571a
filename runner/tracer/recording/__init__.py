"""The libraries that are injected into a program, and the journal that they leave."""
