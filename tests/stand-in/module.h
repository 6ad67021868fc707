// What a kernel that was compiled for the host offers the stand-in driver.
#pragma once

struct Dimension {
    unsigned x;
};

struct Parameter {
    unsigned long bytes;
    bool is_pointer;
};

struct HostKernel {
    const char *name;
    unsigned most_threads;
    const Parameter *parameters;
    unsigned parameter_count;
    void (*run)(void **arguments);
    // The driver sets these before it lets a thread run.
    Dimension thread, block, grid;
    void (*barrier)();
};
