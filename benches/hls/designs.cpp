// Streaming designs that make their own input. They build on the fallback, as C simulation on
// AMD's streams (with AS_PROGRAM), and on hlslib's threads (with WITH_HLSLIB too).

#ifdef WITH_HLSLIB
#include <hlslib/xilinx/Simulation.h>
#include <hlslib/xilinx/Stream.h>
using Words = hlslib::Stream<unsigned, 2>;
#define BEGIN HLSLIB_DATAFLOW_INIT()
#define PROCESS HLSLIB_DATAFLOW_FUNCTION
#define END HLSLIB_DATAFLOW_FINALIZE()
#else
#include <hls_stream.h>
using Words = hls::stream<unsigned>;
#define BEGIN
#define PROCESS(function, ...) function(__VA_ARGS__)
#define END
#endif

constexpr int WIDTH = 1024;

static void generate(Words& out, int count) {
    for (int at = 0; at < count; at++) out.write(at * 2654435761U >> 24);
}

static void scale(Words& in, Words& out, int count) {
    for (int at = 0; at < count; at++) out.write(3 * in.read() + 1);
}

// A 3 by 3 blur over rows of WIDTH pixels.
static void blur(Words& in, Words& out, int count) {
    unsigned rows[2][WIDTH] = {}, columns[2] = {};
    for (int at = 0; at < count; at++) {
        const unsigned pixel = in.read(), x = at % WIDTH, column = rows[0][x] + 2 * rows[1][x] + pixel;
        out.write((columns[0] + 2 * columns[1] + column) / 16);
        rows[0][x] = rows[1][x], rows[1][x] = pixel;
        columns[0] = columns[1], columns[1] = column;
    }
}

static void digest(Words& in, unsigned* sum, int count) {
    unsigned hash = 0;
    for (int at = 0; at < count; at++) hash = 31 * hash + in.read();
    *sum = hash;
}

// Each item makes three hops.
extern "C" void chain(unsigned* sum, int count) {
#pragma HLS DATAFLOW
    Words first, second, third;
    BEGIN;
    PROCESS(generate, first, count);
    PROCESS(scale, first, second, count);
    PROCESS(scale, second, third, count);
    PROCESS(digest, third, sum, count);
    END;
}

extern "C" void filter(unsigned* sum, int count) {
#pragma HLS DATAFLOW
    Words pixels, blurred, scaled, smooth;
    BEGIN;
    PROCESS(generate, pixels, count);
    PROCESS(blur, pixels, blurred, count);
    PROCESS(scale, blurred, scaled, count);
    PROCESS(blur, scaled, smooth, count);
    PROCESS(digest, smooth, sum, count);
    END;
}

// Eight taps of a filter over a shift register. A row of these is a systolic array.
static void cell(Words& samples, Words& sums, Words& later_samples, Words& later_sums, int count) {
    unsigned window[9] = {};
    for (int at = 0; at < count; at++) {
        for (int tap = 8; tap > 0; tap--) window[tap] = window[tap - 1];
        window[0] = samples.read();
        unsigned sum = sums.read();
        for (int tap = 0; tap < 8; tap++) sum += window[tap] * (2 * tap + 3);
        later_samples.write(window[8]);
        later_sums.write(sum);
    }
}

static void split(Words& in, Words& samples, Words& sums, int count) {
    for (int at = 0; at < count; at++) samples.write(in.read()), sums.write(0);
}

static void merge(Words& samples, Words& sums, Words& out, int count) {
    for (int at = 0; at < count; at++) {
        const unsigned sample = samples.read();
        out.write(sample + sums.read());
    }
}

extern "C" void systolic(unsigned* sum, int count) {
#pragma HLS DATAFLOW
    Words in, samples[4], sums[4], out;
    BEGIN;
    PROCESS(generate, in, count);
    PROCESS(split, in, samples[0], sums[0], count);
    PROCESS(cell, samples[0], sums[0], samples[1], sums[1], count);
    PROCESS(cell, samples[1], sums[1], samples[2], sums[2], count);
    PROCESS(cell, samples[2], sums[2], samples[3], sums[3], count);
    PROCESS(merge, samples[3], sums[3], out, count);
    PROCESS(digest, out, sum, count);
    END;
}

// A dense layer, which takes and gives one value at a time.
static void layer(Words& in, Words& out, int count) {
    constexpr int NEURONS = 64;
    float weights[NEURONS][NEURONS];
    for (int from = 0; from < NEURONS; from++) {
        for (int to = 0; to < NEURONS; to++) weights[from][to] = float((from * 7 + to * 3) % 11 - 4) / NEURONS;
    }
    for (int start = 0; start < count; start += NEURONS) {
        float sums[NEURONS] = {};
        for (const auto& row : weights) {
            const auto value = float(in.read());
            for (int to = 0; to < NEURONS; to++) sums[to] += row[to] * value;
        }
        for (const float total : sums) out.write(total > 0 ? unsigned(total) : 0);
    }
}

extern "C" void dense(unsigned* sum, int count) {
#pragma HLS DATAFLOW
    Words given, hidden, results;
    BEGIN;
    PROCESS(generate, given, count);
    PROCESS(layer, given, hidden, count);
    PROCESS(layer, hidden, results, count);
    PROCESS(digest, results, sum, count);
    END;
}

#ifdef AS_PROGRAM
#include <sys/resource.h>

#include <cstdio>
#include <string>

// Prints the result, and the most memory that it has held in KiB.
int main(int, char** argv) {
    unsigned sum = 0;
    const std::string name = argv[1];
    (name == "dense" ? dense : name == "systolic" ? systolic : filter)(&sum, std::stoi(argv[2]));
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    std::printf("%u %ld\n", sum, usage.ru_maxrss);
}
#endif
