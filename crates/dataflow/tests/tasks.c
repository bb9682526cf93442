// Designs that make their channels and tasks as they run, with nothing but the engine's header.

#include "dataflow.h"

enum { SUM, BYPASS, COUNT, SQUARE, ADD, SPLIT, MERGE };

typedef struct {
    fpgart_ring *first, *second;
    long long count, *total;
} stage;

static void put(fpgart_item* item, fpgart_ring* ring, long long value) {
    fpgart_move(item, ring, &value, sizeof value, true, true, 0);
}

static long long get(fpgart_item* item, fpgart_ring* ring) {
    long long value = 0;
    fpgart_move(item, ring, &value, sizeof value, false, true, 0);
    return value;
}

static void run_stage(fpgart_item* item, const stage* own) {
    for (long long i = 1; i <= own->count; i++) {
        if (item->kernel_number == COUNT || item->kernel_number == SPLIT) put(item, own->first, i);
        if (item->kernel_number == ADD || item->kernel_number == MERGE) *own->total += get(item, own->second);
        if (item->kernel_number == SQUARE) {
            const long long value = get(item, own->first);
            put(item, own->second, value * value);
        }
    }
    // These two turn to the other channel only when they are done with one.
    for (long long i = 1; i <= own->count; i++) {
        if (item->kernel_number == SPLIT) put(item, own->second, i);
        if (item->kernel_number == MERGE) *own->total += get(item, own->first);
    }
}

void run(fpgart_item* item) {
    if (item->kernel_number >= COUNT) {
        run_stage(item, FPGART_AT(stage, item->args));
        return;
    }
    const fpgart_word* args = FPGART_AT(fpgart_word, item->args);
    for (int pass = 0; pass < 3; pass++) {
        stage all = {
            fpgart_make_channel(item, item->actor, "first", sizeof(long long), 2),
            fpgart_make_channel(item, item->actor, "second", sizeof(long long), 2),
            *FPGART_AT(long long, args[0]),
            *FPGART_AT(long long*, args[1]),
        };
        if (item->kernel_number == SUM) {
            fpgart_start_task(item, "add", ADD, &all);
            fpgart_start_task(item, "square", SQUARE, &all);
            fpgart_start_task(item, "count", COUNT, &all);
        } else {
            fpgart_start_task(item, "split", SPLIT, &all);
            fpgart_start_task(item, "merge", MERGE, &all);
        }
        fpgart_join(item);
        fpgart_free_channel(item, all.first);
        fpgart_free_channel(item, all.second);
    }
}
