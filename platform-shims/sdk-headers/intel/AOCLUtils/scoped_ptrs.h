// Pointers that own their memory, and that pass for plain ones.
#if __has_include_next(<AOCLUtils/scoped_ptrs.h>)
#include_next <AOCLUtils/scoped_ptrs.h>
#elif !defined(FPGART_AOCL_SCOPED_PTRS_H)
#define FPGART_AOCL_SCOPED_PTRS_H

#include <AOCLUtils/opencl.h>

#include <utility>

namespace aocl_utils {

// `Memory` says how elements are made and freed.
template <typename T, typename Memory>
class owner {
public:
    owner() = default;
    owner(T* elements) : held(elements) {}
    explicit owner(size_t count) { reset(count); }
    owner(const owner&) = delete;
    owner& operator=(const owner&) = delete;
    ~owner() { reset(); }

    owner& operator=(T* elements) {
        reset(elements);
        return *this;
    }

    void reset(T* elements = nullptr) {
        std::swap(held, elements);
        Memory::drop(elements);
    }

    void reset(size_t count) { reset(Memory::template make<T>(count)); }

    T* release() {
        T* elements = held;
        held = nullptr;
        return elements;
    }

    T* get() const { return held; }
    operator T*() const { return held; }
    T* operator->() const { return held; }

private:
    T* held = nullptr;
};

struct one_element {
    template <typename T>
    static void drop(T* element) { delete element; }
};

struct new_elements {
    template <typename T>
    static T* make(size_t count) { return new T[count]; }
    template <typename T>
    static void drop(T* elements) { delete[] elements; }
};

struct aligned_elements {
    template <typename T>
    static T* make(size_t count) { return static_cast<T*>(alignedMalloc(count * sizeof(T))); }
    static void drop(void* elements) { alignedFree(elements); }
};

template <typename T>
using scoped_ptr = owner<T, one_element>;
template <typename T>
using scoped_array = owner<T, new_elements>;
template <typename T>
using scoped_aligned_ptr = owner<T, aligned_elements>;

}  // namespace aocl_utils

#endif
