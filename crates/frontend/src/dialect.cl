// Stand-ins for the vendors' built-ins.
#define CLK_CHANNEL_MEM_FENCE 0
#define __fpga_reg(...) (__VA_ARGS__)
#define __builtin_fpga_reg(...) (__VA_ARGS__)
#define __pipelined_load(p) (*(p))
#define __prefetching_load(p) (*(p))
#define __burst_coalesced_load(p) (*(p))
#define __burst_coalesced_cached_load(p, bytes) (*(p))
#define __pipelined_store(p, ...) ((void)(*(p) = (__VA_ARGS__)))
#define __burst_coalesced_store(p, ...) ((void)(*(p) = (__VA_ARGS__)))
