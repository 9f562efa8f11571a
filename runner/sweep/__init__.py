"""From overrides to validated jobs, and from jobs to folders of results."""
