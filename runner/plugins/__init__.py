"""The plugin interface: registering a workload, its typed options, and the job that it records into."""
