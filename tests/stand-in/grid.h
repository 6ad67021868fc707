// Runs a launch on the host, block by block. Each thread is a fiber, which yields at barriers.
//
// Fibers switch by `_longjmp`, since `swapcontext` makes a system call each time. So this must be
// compiled without _FORTIFY_SOURCE, which refuses a jump to another stack.
#pragma once
#include <setjmp.h>
#include <ucontext.h>

#include <deque>

#include "module.h"

class Grid {
    struct Fiber {
        jmp_buf resume;
        char stack[64 << 10];
    };

    static inline HostKernel *kernel;
    static inline void **arguments;
    static inline std::deque<Fiber> fibers;
    static inline jmp_buf scheduler;
    static inline bool is_at_barrier;

    static void yield(bool at_barrier) {
        is_at_barrier = at_barrier;
        if (!_setjmp(fibers[kernel->thread.x].resume)) _longjmp(scheduler, 1);
    }

    static void live() {
        for (;;) {
            yield(false);
            kernel->run(arguments);
        }
    }

    static void add_fiber() {
        ucontext_t context;
        kernel->thread.x = fibers.size();
        getcontext(&context);
        context.uc_stack = {fibers.emplace_back().stack, 0, sizeof(Fiber::stack)};
        makecontext(&context, live, 0);
        if (!_setjmp(scheduler)) setcontext(&context);
    }

    // Runs a thread up to its next barrier or its end, and says whether it is at a barrier.
    static bool resume(unsigned thread) {
        kernel->thread.x = thread;
        if (!_setjmp(scheduler)) _longjmp(fibers[thread].resume, 1);
        return is_at_barrier;
    }

  public:
    // False if some threads of a block reach a barrier and others do not.
    static bool run(HostKernel *launched, void **given, unsigned blocks, unsigned threads) {
        kernel = launched, arguments = given;
        kernel->grid.x = blocks, kernel->barrier = [] { yield(true); };
        while (fibers.size() < threads) add_fiber();
        for (unsigned block = 0; block < blocks; block++) {
            // Blocks go backwards, and threads both ways, since a kernel may rely on no order.
            kernel->block.x = blocks - 1 - block;
            auto thread = [&](unsigned turn) { return block % 2 ? threads - 1 - turn : turn; };
            for (bool at_barrier = true; at_barrier;) {
                at_barrier = resume(thread(0));
                for (unsigned turn = 1; turn < threads; turn++) {
                    if (resume(thread(turn)) != at_barrier) return false;
                }
            }
        }
        return true;
    }
};
