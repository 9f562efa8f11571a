title: Which allocator suits a GPT-2 training run?
workload: allocator
workload.scenario: replay
workload.trace: gpt2-train
repeats: 3
