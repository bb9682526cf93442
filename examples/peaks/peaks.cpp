// Finds the peaks of a noisy signal, with three kernels that AXI streams join. peaks.cfg connects them.

#include <ap_axi_sdata.h>
#include <ap_fixed.h>
#include <hls_stream.h>

using Sample = ap_fixed<16, 4>;
using Transfer = ap_axiu<16, 0, 0, 0>;

constexpr int TAPS = 8;

static Sample sample_of(const Transfer& transfer) {
    Sample sample;
    sample.range() = transfer.data;
    return sample;
}

extern "C" void feed(const short* signal, hls::stream<Transfer>& out, int count) {
    for (int at = 0; at < count; at++) {
#pragma HLS PIPELINE II = 1
        Transfer transfer;
        transfer.data = signal[at];
        transfer.last = at == count - 1;
        out.write(transfer);
    }
}

// A moving average. It runs for as long as the design is loaded, and starts afresh after each signal.
extern "C" void smooth(hls::stream<Transfer>& in, hls::stream<Transfer>& out) {
#pragma HLS INTERFACE ap_ctrl_none port = return
#pragma HLS PIPELINE II = 1
    static Sample window[TAPS];
    Transfer transfer = in.read();
    ap_fixed<19, 7> sum = 0;
    for (int tap = TAPS - 1; tap >= 0; tap--) {
        const Sample sample = tap ? window[tap - 1] : sample_of(transfer);
        sum += sample;
        window[tap] = transfer.last ? Sample(0) : sample;
    }
    transfer.data = Sample(sum >> 3).range();
    out.write(transfer);
}

static void mark(hls::stream<Transfer>& in, hls::stream<bool>& is_peak, Sample threshold, int count) {
    Sample before = 0, middle = 0;
    for (int at = 0; at < count; at++) {
#pragma HLS PIPELINE II = 1
        const Sample after = sample_of(in.read());
        is_peak.write(middle > threshold && middle > before && middle >= after);
        before = middle;
        middle = after;
    }
}

static void list(hls::stream<bool>& is_peak, int* places, int count) {
    int found = 0;
    for (int at = 0; at < count; at++) {
#pragma HLS PIPELINE II = 1
        if (is_peak.read()) places[found++] = at - 1;
    }
    places[found] = -1;
}

// The list of places ends with -1.
extern "C" void find(hls::stream<Transfer>& in, int* places, float threshold, int count) {
#pragma HLS DATAFLOW
    hls::stream<bool> is_peak;
#pragma HLS STREAM variable = is_peak depth = 4
    mark(in, is_peak, threshold, count);
    list(is_peak, places, count);
}
