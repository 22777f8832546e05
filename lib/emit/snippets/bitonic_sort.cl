/* A team sorts `count` values, and says in `places` where each one stood. Ties go by those places,
 * which makes it stable. `length` is a power of two, and the same in every team of the group. Every
 * exchange moves the earlier value down, so the slots past `count` can be left out. */
INLINE void ot_bitonic_sort_number(LOCAL number *values, LOCAL int *places, int count, int length,
                                   int member, int team, int is_descending)
{
    for (int i = member; i < count; i += team)
        places[i] = i;
    BARRIER;
    ROLLED for (int size = 2; size <= length; size *= 2) {
        ROLLED for (int gap = size / 2; gap; gap /= 2) {
            for (int pair = member; pair < length / 2; pair += team) {
                int i = 2 * pair - (pair & (gap - 1)), j = 2 * gap == size ? i ^ (size - 1) : i + gap;
                if (j < count) {
                    number a = values[i], b = values[j];
                    int p = places[i], q = places[j];
                    int rises = a == a && !(b <= a), falls = b == b && !(a <= b);
                    if (rises == falls ? q < p : rises == is_descending) {
                        values[i] = b;
                        values[j] = a;
                        places[i] = q;
                        places[j] = p;
                    }
                }
            }
            BARRIER;
        }
    }
}
