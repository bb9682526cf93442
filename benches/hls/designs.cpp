// Two streaming designs that make their own input. They build on the fallback, as C simulation on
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

#ifdef AS_PROGRAM
#include <sys/resource.h>

#include <cstdio>
#include <string>

// Prints the result, and the most memory that it has held in KiB.
int main(int, char** argv) {
    unsigned sum = 0;
    (argv[1] == std::string("chain") ? chain : filter)(&sum, std::stoi(argv[2]));
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    std::printf("%u %ld\n", sum, usage.ru_maxrss);
}
#endif
