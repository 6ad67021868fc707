// What the stand-ins for the driver and for cuBLAS share.
#pragma once
#include <cstddef>
#include <functional>
#include <vector>

// Work waits here until the stream is synchronised, so that a missing wait shows.
struct Stream {
    std::vector<std::function<void()>> work;
};

// Whether these bytes lie within one live allocation.
bool is_device_memory(const void *start, size_t bytes);
