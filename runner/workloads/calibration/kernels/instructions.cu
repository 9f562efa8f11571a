// Each kernel repeats one instruction and writes the cycles that its block took. `seed` is unknown to the
// compiler and `sink` is never written, which keeps the chains from being folded or dropped.

// CHAINS independent chains, in a loop of LENGTH instructions.
template <typename Op, int CHAINS, int LENGTH>
__device__ void repeat(long long* cycles, int trips, int seed, void* sink) {
    typename Op::Value values[CHAINS];
    for (int chain = 0; chain < CHAINS; ++chain) values[chain] = Op::make(seed + chain + threadIdx.x);
    const typename Op::Value operand = Op::make(seed + threadIdx.x);
    long long start = 0;
#pragma unroll 1
    for (int lap = 0; lap < 2; ++lap) {  // the first lap fills the instruction cache
        __syncthreads();
        start = clock64();
#pragma unroll 1
        for (int trip = 0; trip < trips; ++trip) {
#pragma unroll
            for (int i = 0; i < LENGTH; ++i) Op::apply(values[i % CHAINS], operand);
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) *cycles = clock64() - start;
    if (sink)
        for (int chain = 0; chain < CHAINS; ++chain) ((typename Op::Value*)sink)[chain] = values[chain];
}

#define KERNEL(name, Op, chains, length)                                                                \
    extern "C" __global__ __launch_bounds__(512) void name(long long* cycles, int trips, int seed, void* sink) { \
        repeat<Op, chains, length>(cycles, trips, seed, sink);                                          \
    }

// The short loop's time is taken from the long one's, which leaves 64 instructions and no loop.
#define KERNELS(name)                        \
    KERNEL(name##_chain_short, name, 1, 64)  \
    KERNEL(name##_chain_long, name, 1, 128)  \
    KERNEL(name##_spread_short, name, 4, 64) \
    KERNEL(name##_spread_long, name, 4, 128)

#define SCALAR(name, Type, constraint, text)                                                     \
    struct name {                                                                                \
        using Value = Type;                                                                      \
        __device__ static Value make(int seed) { return Value(seed); }                           \
        __device__ static void apply(Value& x, Value y) {                                        \
            asm volatile(text : "+" constraint(x) : constraint(y));                              \
        }                                                                                        \
    };                                                                                           \
    KERNELS(name)

SCALAR(integer, unsigned, "r", "shf.l.wrap.b32 %0, %0, %1, 7;")
SCALAR(integer_multiply, unsigned, "r", "mad.lo.u32 %0, %0, %0, %1;")
SCALAR(fp16, unsigned, "r", "fma.rn.f16x2 %0, %0, %0, %1;")
SCALAR(fp32, float, "f", "fma.rn.f32 %0, %0, %0, %1;")
SCALAR(fp64, double, "d", "fma.rn.f64 %0, %0, %0, %1;")
SCALAR(special, float, "f", "ex2.approx.ftz.f32 %0, %0;")
SCALAR(conversion, unsigned, "r", "cvt.rzi.s32.f32 %0, %0;")
SCALAR(shuffle, unsigned, "r", "shfl.sync.idx.b32 %0, %0, %1, 31, -1;")
SCALAR(barrier, unsigned, "r", "bar.sync 0;")

#if __CUDA_ARCH__ >= 800
struct tensor {
    using Value = float4;
    __device__ static Value make(int seed) { return {float(seed), float(seed + 1), float(seed + 2), float(seed + 3)}; }
    __device__ static void apply(Value& sum, Value y) {
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%4,%5}, {%0,%1,%2,%3};"
            : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
            : "r"(__float_as_uint(y.x)), "r"(__float_as_uint(y.y)), "r"(__float_as_uint(y.z)),
              "r"(__float_as_uint(y.w)));
    }
};
KERNELS(tensor)
#endif

// Writes the cycles that pass in so many nanoseconds, then the nanoseconds.
extern "C" __global__ void spin(long long* out, long long nanoseconds) {
    auto now = [] {
        long long time;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
        return time;
    };
    long long before = now(), first, last;
    while ((first = now()) == before) {}  // start on a tick of the coarse timer
    long long start = clock64();
    while ((last = now()) - first < nanoseconds) {}
    out[0] = clock64() - start;
    out[1] = last - first;
}

extern "C" __global__ void empty() {}
