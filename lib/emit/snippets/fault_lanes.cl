OUTLINE void ot_fault_lanesN(intN is_bad, longN index, long size, global long *fault)
{
    int flags[LANES];
    long indices[LANES];
    vstoreN(is_bad, 0, flags);
    vstoreN(index, 0, indices);
    for (int l = 0; l < LANES; l++)
        ot_fault(flags[l], indices[l], size, fault);
}
