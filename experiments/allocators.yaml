title: Which allocator suits this program?
workload: allocator
workload.scenario: replay
workload.trace: gpt2-train
repeats: 3
