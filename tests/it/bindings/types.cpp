// What C++ adds to the types of OpenCL C.
#include <array>
#include <complex>
#include <hls_burst_maxi.h>
#include <hls_stream.h>

namespace net {
enum class Kind : unsigned char { DATA = 1, LAST = 200 };
struct Empty {};
struct Header : Empty {
    static const int LIMIT = 3;
    short port;
    Kind kind;
};
template <class T, int N> struct Batch { T items[N]; };
} // namespace net

struct Packet : net::Header {
    unsigned version : 4;
    int length : 12;
    std::complex<float> gain;
    std::array<int, 2> pair;
    net::Batch<double, 2> batch;
    int sum() const { return pair[0] + pair[1]; }
};

struct Sample { short left, right; };

extern "C" void route(const Packet* in, Packet out[2], net::Header header, hls::burst_maxi<Sample> samples, int rows[][2]) {
    out[1] = in[0];
    out[1].port = header.port + in[0].sum() + rows[1][0];
    out[1].kind = net::Kind::LAST;
    out[1].version = 1, out[1].length = -2;
    out[1].batch.items[1] = in[0].gain.imag();
}

extern "C" void tap(hls::stream<Sample>& samples, int n) { while (n--) samples.read(); }
