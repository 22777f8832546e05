// Two missing waits, whose OpenCL calls are made by the same lines of the C++ binding.
#define CL_HPP_TARGET_OPENCL_VERSION 300
#include <CL/opencl.hpp>

int main()
{
    const size_t bytes = 4096;
    cl::Context context(CL_DEVICE_TYPE_ALL);
    cl::CommandQueue first(context), second(context);
    cl::Buffer one(context, 0, bytes), two(context, 0, bytes), copy(context, 0, bytes);
    first.enqueueFillBuffer(one, 1, 0, bytes);
    second.enqueueCopyBuffer(one, copy, 0, 0, bytes); // the first bug
    first.enqueueFillBuffer(two, 2, 0, bytes);
    second.enqueueCopyBuffer(two, copy, 0, 0, bytes); // the second bug
    return first.finish() || second.finish();
}
