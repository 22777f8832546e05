OUTLINE void ot_check_lanesN(intN mask, longN index, long size, global long *fault)
{
    int masks[LANES];
    long indices[LANES];
    vstoreN(mask, 0, masks);
    vstoreN(index, 0, indices);
    for (int l = 0; l < LANES; l++)
        if (masks[l])
            ot_check_index(indices[l], size, fault);
}
