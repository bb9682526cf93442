// `hls::stream_of_blocks`, and the locks on its blocks.

#ifndef X_HLS_STREAMOFBLOCKS_H
#define X_HLS_STREAMOFBLOCKS_H

#include "hls_stream.h"

namespace fpgart {
template <class T> struct Block {
    T value;
};
} // namespace fpgart

namespace hls {

template <class T, int Depth = 2> class stream_of_blocks;

template <class T> class stream_of_blocks<T, 2> {
    template <class> friend class read_lock;
    template <class> friend class write_lock;

    // A block counts against the depth from the writer's lock until the end of the reader's.
    stream<fpgart::Block<T>*> filled;
    stream<bool> in_use;

public:
    stream_of_blocks(int depth = 2, const char* name = nullptr) : filled(name) {
        filled.set_depth(depth);
        in_use.set_depth(depth);
    }

    bool empty(fpgart::Site site = fpgart::Site::here()) const { return filled.empty(site); }
    bool full(fpgart::Site site = fpgart::Site::here()) const { return in_use.full(site); }
};

template <class T, int Depth> class stream_of_blocks : public stream_of_blocks<T, 2> {
public:
    stream_of_blocks(const char* name = nullptr) : stream_of_blocks<T, 2>(Depth, name) {}
};

template <class T> class read_lock {
    stream_of_blocks<T>& blocks;
    fpgart::Site site;
    fpgart::Block<T>* block;

public:
    read_lock(stream_of_blocks<T>& blocks, fpgart::Site site = fpgart::Site::here()) : blocks(blocks), site(site), block(blocks.filled.read(site)) {}
    read_lock(const read_lock&) = delete;

    ~read_lock() {
        delete block;
        blocks.in_use.read(site);
    }

    operator T&() { return block->value; }
};

template <class T> class write_lock {
    stream_of_blocks<T>& blocks;
    fpgart::Site site;
    fpgart::Block<T>* block;

public:
    write_lock(stream_of_blocks<T>& blocks, fpgart::Site site = fpgart::Site::here()) : blocks(blocks), site(site), block(new fpgart::Block<T>()) {
        blocks.in_use.write(true, site);
    }
    write_lock(const write_lock&) = delete;
    ~write_lock() { blocks.filled.write(block, site); }

    operator T&() { return block->value; }
    write_lock& operator=(const T& value) { return block->value = value, *this; }
};

} // namespace hls

#endif
