// What `threads.rs` puts in the place of `std::thread`.

#ifndef FPGART_THREAD_H
#define FPGART_THREAD_H

#include "engine.h"

namespace fpgart {

class Thread {
public:
    Thread() = default;
    Thread(Thread&& other) noexcept : state(other.state) { other.state = nullptr; }
    Thread& operator=(Thread&& other) noexcept { return state = other.state, other.state = nullptr, *this; }

    template <class Function, class... A> explicit Thread(Function function, A... args) {
        begin([=]() mutable { function(args...); });
    }
    template <class Method, class Class, class Object, class... A> explicit Thread(Method Class::*method, Object* object, A... args) {
        begin([=]() mutable { (object->*method)(args...); });
    }

    bool joinable() const { return state; }
    void detach() { state = nullptr; }

    void join() {
        if (!state) fail("a std::thread is joined that is not running");
        if (!state->has_ended) fpgart_await_task(Running(), state->actor, FPGART_REQUIRED, nullptr);
        tell(Event::ACQUIRE, state);
        delete state;
        state = nullptr;
    }

private:
    struct State : Job {
        size_t actor = 0;
        bool has_ended = false;
    };

    template <class Body> void begin(Body body) {
        struct Closure : State {
            Body body;
            explicit Closure(Body& body) : body(body) { task = (size_t)this; }
            void run() override { body(), has_ended = true; }
        };
        state = new Closure(body);
        state->actor = start("thread", state);
    }

    State* state = nullptr;
};

} // namespace fpgart

#endif
