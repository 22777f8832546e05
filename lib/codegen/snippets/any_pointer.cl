/* Converts as C's void pointer does. */
struct ot_pointer {
    char *address;
    __device__ explicit ot_pointer(char *to) : address(to) {}
    template <typename T> __device__ operator T *() const { return (T *)address; }
};
