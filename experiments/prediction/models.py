"""Real models, with random weights.

`models.py NAME [WARM [STEPS]]` runs WARM steps (10), then STEPS (1) between cudaProfilerStart and Stop.
`models.py --time FILE.json NAME...` measures each without the runner, to compare predictions with.
`models.py --launches FILE.json NAME...` measures each of their launches; with no profiler, if FILE is `-`.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch


def gpt2_prefill():
    from transformers import GPT2Config, GPT2LMHeadModel

    model = on_gpu(lambda: GPT2LMHeadModel(GPT2Config())).eval()
    ids = tokens(2, 512)
    return torch.no_grad()(lambda: model(ids, use_cache=False))


def llama_decode():
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 4, "num_key_value_heads": 8}
    return decode(llama(**sizes), batch=8, context=1024)


def resnet50():
    import torchvision

    model = torchvision.models.resnet50().half().to(memory_format=torch.channels_last).cuda().eval()
    images = torch.randn(16, 3, 224, 224).half().contiguous(memory_format=torch.channels_last).cuda()
    return torch.no_grad()(lambda: model(images))


def bert_train():
    from transformers import BertConfig, BertForSequenceClassification

    model = on_gpu(lambda: BertForSequenceClassification(BertConfig(num_hidden_layers=3))).train()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    ids, labels = tokens(8, 256), torch.randint(0, 2, (8,)).cuda()

    def step():
        optimizer.zero_grad()
        model(ids, labels=labels).loss.backward()
        optimizer.step()

    return step


def vit_inference():
    import torchvision

    model = on_gpu(torchvision.models.vit_b_16).eval()
    images = torch.randn(8, 3, 224, 224).bfloat16().cuda()
    return torch.no_grad()(lambda: model(images))


def neox_train():
    from transformers import GPTNeoXConfig, GPTNeoXForCausalLM

    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "num_hidden_layers": 2}
    model = on_gpu(lambda: GPTNeoXForCausalLM(GPTNeoXConfig(vocab_size=30720, **sizes))).train()
    optimizer, ids = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True), tokens(2, 256)

    def step():
        optimizer.zero_grad()
        model(ids, labels=ids).loss.backward()
        optimizer.step()

    return step


def whisper_inference():
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    model = on_gpu(lambda: WhisperForConditionalGeneration(WhisperConfig())).eval()
    spectra, ids = torch.randn(2, 80, 3000).bfloat16().cuda(), tokens(2, 64)
    return torch.no_grad()(lambda: model(spectra, decoder_input_ids=ids, use_cache=False))


def mobilenet_inference():
    import torchvision

    model = torchvision.models.mobilenet_v2().half().to(memory_format=torch.channels_last).cuda().eval()
    images = torch.randn(16, 3, 224, 224).half().contiguous(memory_format=torch.channels_last).cuda()
    return torch.no_grad()(lambda: model(images))


def llama_1b_decode():
    sizes = {
        "hidden_size": 2048,
        "intermediate_size": 8192,
        "num_hidden_layers": 16,
        "num_key_value_heads": 8,
    }
    return decode(llama(vocab_size=128256, **sizes), batch=1, context=256)


def llama_7b_decode():
    return decode(llama(), batch=1, context=1024)


def llama_7b_prefill(**sizes):
    model, ids = llama(**sizes), tokens(1, 2048)
    return torch.no_grad()(lambda: model(ids, use_cache=False))


def llama_prefill_3_layers():
    return llama_7b_prefill(num_hidden_layers=3)


def vit_train():
    """ViT-B/16 under AdamW, while a second stream uploads and normalises the next batch."""
    import torchvision

    model = on_gpu(torchvision.models.vit_b_16).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    pixels = torch.randint(0, 256, (128, 3, 224, 224), dtype=torch.uint8).pin_memory()
    labels, loader = torch.randint(0, 1000, (128,)).cuda(), torch.cuda.Stream()

    def load():
        with torch.cuda.stream(loader):
            return (pixels.cuda(non_blocking=True).bfloat16() - 127) / 64

    batches = [load()]

    def step():
        torch.cuda.current_stream().wait_stream(loader)
        images = batches.pop()
        images.record_stream(torch.cuda.current_stream())
        batches.append(load())
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()

    return step


def convnext():
    import torchvision

    model = on_gpu(torchvision.models.convnext_tiny).to(memory_format=torch.channels_last).eval()
    images = torch.randn(64, 3, 224, 224).bfloat16().contiguous(memory_format=torch.channels_last).cuda()
    return torch.no_grad()(lambda: model(images))


def t5_train():
    from transformers import T5Config, T5ForConditionalGeneration

    model = on_gpu(lambda: T5ForConditionalGeneration(T5Config(decoder_start_token_id=0))).train()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    ids, labels = tokens(16, 512), tokens(16, 128)

    def step():
        optimizer.zero_grad()
        model(ids, labels=labels).loss.backward()
        optimizer.step()

    return step


def resnet50_graph():
    return captured(resnet50())


def bert_large():
    from transformers import AutoModelForSequenceClassification, BertConfig

    config = BertConfig(
        hidden_size=1024, intermediate_size=4096, num_attention_heads=16, num_hidden_layers=24
    )
    return in_fp32(AutoModelForSequenceClassification, config, 8, 512)


def gpt2_large():
    from transformers import AutoModelForCausalLM, GPT2Config

    return in_fp32(AutoModelForCausalLM, GPT2Config(n_embd=1280, n_head=20, n_layer=36), 4, 1024)


def in_fp32(model_class, config, batch, length):
    """Inference with eager attention, as in the times that NeuSight's authors published."""
    with torch.device("cuda"):
        model = model_class.from_config(config, attn_implementation="eager").eval()
    ids = tokens(batch, length)
    return torch.no_grad()(lambda: model(ids))


def llama(**sizes):
    """Llama 2 7B, unless `sizes` says otherwise."""
    from transformers import LlamaConfig, LlamaForCausalLM

    return on_gpu(lambda: LlamaForCausalLM(LlamaConfig(**sizes))).eval()


def decode(model, batch, context):
    from transformers import DynamicCache

    config = model.config
    shape = (batch, config.num_key_value_heads, context, config.head_dim)
    past = [[torch.randn(shape, device="cuda").bfloat16() for _ in "kv"] for _ in model.model.layers]
    ids = tokens(batch, 1)

    def step():
        cache = DynamicCache()
        for layer, (keys, values) in enumerate(past):
            cache.update(keys, values, layer)
        model(ids, past_key_values=cache)

    return torch.no_grad()(step)


def on_gpu(make_model):
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = make_model().bfloat16()
    torch.set_default_dtype(torch.float32)
    return model


def tokens(*shape):
    return torch.randint(0, 30000, shape).cuda()


def captured(step):
    for _ in range(3):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: (graph.replay(), step)  # holding `step` keeps its tensors alive


def wall_microseconds(step):
    torch.cuda.synchronize()
    started = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return (time.perf_counter() - started) * 1e6


def launch_microseconds(step):
    """The kernels' durations, as PyTorch's profiler sees them."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as recording:
        wall_microseconds(step)
    events = [event for event in recording.events() if event.device_type.name == "CUDA"]
    events.sort(key=lambda event: event.time_range.start)
    return [event.time_range.elapsed_us() for event in events if not event.name.startswith("Mem")]


def time_all(path, names):
    steps, times = {name: globals()[name]() for name in names}, {}
    for name, step in steps.items():  # first, since the profiler leaves the host slower
        times[name] = {"step_time": statistics.median([wall_microseconds(step) for _ in range(25)][10:])}
    for name, step in steps.items():
        for _ in range(5):
            step()
        times[name]["gpu_time"] = statistics.median(sum(launch_microseconds(step)) for _ in range(3))
    path.write_text(json.dumps({"gpu": torch.cuda.get_device_name(), "programs": times}, indent=1) + "\n")


def time_launches(path, names):
    times = {}
    for name in names:
        step = run(name, warm=5)
        if path != "-":
            rounds = [launch_microseconds(step) for _ in range(5)]
            times[name] = [statistics.median(launch) for launch in zip(*rounds, strict=True)]
            Path(path).write_text(json.dumps(times))


def run(name, warm=10, steps=1):
    step = globals()[name]()
    for _ in range(int(warm)):
        wall_microseconds(step)
    torch.cuda.profiler.start()
    for _ in range(int(steps)):
        wall_microseconds(step)
    torch.cuda.profiler.stop()
    return step


if __name__ == "__main__":
    torch.manual_seed(0)
    if sys.argv[1] == "--time":
        time_all(Path(sys.argv[2]), sys.argv[3:])
    elif sys.argv[1] == "--launches":
        time_launches(sys.argv[2], sys.argv[3:])
    else:
        run(*sys.argv[1:])
